apiVersion: ray.io/v1
kind: RayJob
metadata: {name: demo}
spec:
  submissionMode: K8sJobMode
  entrypoint: python job.py
  rayClusterSpec:
    rayVersion: 2.54.0
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers: [{name: ray, image: "ray:2.54.0"}]
    workerGroupSpecs:
      - groupName: small
        rayStartParams: {}
        replicas: 2
        minReplicas: 1
        maxReplicas: 3
        template:
          spec:
            containers: [{name: ray, image: "ray:2.54.0"}]
