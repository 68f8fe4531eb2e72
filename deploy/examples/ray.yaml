# A RayCluster with no security settings. keelson adds token authentication, mutual TLS and NetworkPolicies.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: demo
spec:
  rayVersion: 2.54.0
  headGroupSpec:
    template:
      spec:
        containers:
          - name: ray
            image: rayproject/ray:2.54.0
            resources:
              limits: {cpu: "1", memory: 4Gi}
  workerGroupSpecs:
    - groupName: pinned
      replicas: 2
      minReplicas: 0
      maxReplicas: 4
      template:
        spec:
          # Each worker gets 4 exclusive CPUs and its memory in one NUMA zone. For that, the pod must be
          # Guaranteed: every container, including init containers, needs requests that equal its limits.
          schedulerName: keelson
          containers:
            - name: ray
              image: rayproject/ray:2.54.0
              resources:
                limits: {cpu: "4", memory: 8Gi}
