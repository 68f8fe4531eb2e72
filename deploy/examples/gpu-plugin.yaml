# A stand-in for a GPU's device plugin, and a pod that needs a GPU. Run keelson with config/keelson.yaml from this
# directory. If a GPU then fails, keelson taints its node, restarts the plugin there, and evicts the pod.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpu-plugin
spec:
  selector:
    matchLabels: {app: gpu-plugin}
  template:
    metadata:
      labels: {app: gpu-plugin}
    spec:
      tolerations:
        - {key: keelson.io/agent-unhealthy, operator: Exists}
      containers:
        - {name: plugin, image: "busybox:1.37", command: [sleep, infinity]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: trainer
spec:
  selector:
    matchLabels: {app: trainer}
  template:
    metadata:
      labels: {app: trainer}
    spec:
      containers:
        - name: trainer
          image: busybox:1.37
          command: [sleep, infinity]
          resources:
            limits: {nvidia.com/gpu: 1}
