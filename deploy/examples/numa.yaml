# Pods that each need 10 exclusive CPUs in one NUMA zone.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pinned
spec:
  replicas: 2
  selector:
    matchLabels: {app: pinned}
  template:
    metadata:
      labels: {app: pinned}
    spec:
      schedulerName: keelson
      # All pods go to one node, so that the demo can fill it.
      nodeSelector: {kubernetes.io/hostname: node-0}
      containers:
        - name: app
          image: busybox:1.37
          command: [sleep, infinity]
          # Requests default to the limits, so the pod is Guaranteed. The kubelet then gives exclusive CPUs to a
          # container that asks for a whole number of them.
          resources:
            limits: {cpu: "10", memory: 4Gi}
