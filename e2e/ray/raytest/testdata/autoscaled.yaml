apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: demo}
spec:
  rayVersion: 2.54.0
  enableInTreeAutoscaling: true
  upgradeStrategy: {type: Recreate}
  headGroupSpec:
    template:
      spec:
        containers: [{name: ray, image: "ray:2.54.0"}]
  workerGroupSpecs:
    - groupName: small
      replicas: 2
      minReplicas: 1
      maxReplicas: 3
      template:
        spec:
          containers: [{name: ray, image: "ray:2.54.0"}]
