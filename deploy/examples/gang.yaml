# Three pods that start together or not at all, each with 10 exclusive CPUs in one NUMA zone.
# This needs the PodGroup CRD of scheduler-plugins.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: trainers
spec:
  minMember: 3
---
apiVersion: batch/v1
kind: Job
metadata:
  name: trainers
spec:
  parallelism: 3
  completions: 3
  template:
    metadata:
      labels: {app: trainers, scheduling.x-k8s.io/pod-group: trainers}
    spec:
      schedulerName: keelson
      restartPolicy: Never
      # The demo fills node-0 first, so that the gang has only the two zones of node-1.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [node-0, node-1]}]
      containers:
        - name: trainer
          image: busybox:1.37
          command: [sleep, "600"]
          resources:
            limits: {cpu: "10", memory: 4Gi}
