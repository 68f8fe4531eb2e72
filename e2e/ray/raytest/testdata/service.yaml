apiVersion: ray.io/v1
kind: RayService
metadata: {name: demo}
spec:
  serveConfigV2: "applications: []"
  rayClusterConfig:
    rayVersion: 2.54.0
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
