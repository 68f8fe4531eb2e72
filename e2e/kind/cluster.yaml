apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: keelson-e2e
nodes:
  - role: control-plane
  - role: worker
  - role: worker
  - role: worker
