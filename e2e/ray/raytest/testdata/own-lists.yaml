# As KubeRay's chart renders one: no rayVersion, and lists of its own.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: demo
spec:
  enableInTreeAutoscaling: true
  autoscalerOptions:
    env: [{name: OWN, value: "1"}]
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - name: ray-head
            image: rayproject/ray:2.54.0
            env: [{name: OWN, value: "1"}]
            resources: {limits: {cpu: "1", memory: 1Gi}}
            volumeMounts: [{name: logs, mountPath: /tmp/ray}]
        volumes: [{name: logs, emptyDir: {}}]
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      minReplicas: 1
      maxReplicas: 4
      rayStartParams: {}
      template:
        metadata:
          labels: {team: ml}
        spec:
          initContainers: [{name: own, image: busybox}]
          containers:
            - name: ray-worker
              image: rayproject/ray:2.54.0
              resources: {limits: {cpu: "1", memory: 1Gi}}
              volumeMounts: [{name: logs, mountPath: /tmp/ray}]
          volumes: [{name: logs, emptyDir: {}}]
