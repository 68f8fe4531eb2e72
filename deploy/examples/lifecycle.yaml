# A node agent, and a batch pod that runs on spare capacity which the agent reclaims (Katalyst's reclaimed_cores).
# Run keelson with config/keelson.yaml. If the agent then fails on the pod's node, keelson taints
# the node's CustomNodeResource and evicts the pod.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-agent
spec:
  selector:
    matchLabels: {app: node-agent}
  template:
    metadata:
      labels: {app: node-agent}
    spec:
      containers:
        - {name: agent, image: "busybox:1.37", command: [sleep, infinity]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batch
spec:
  selector:
    matchLabels: {app: batch}
  template:
    metadata:
      labels: {app: batch}
      annotations:
        katalyst.kubewharf.io/qos_level: reclaimed_cores
    spec:
      # Only keelson's scheduler reads the taints of a CustomNodeResource.
      schedulerName: keelson
      containers:
        - {name: job, image: "busybox:1.37", command: [sleep, infinity]}
