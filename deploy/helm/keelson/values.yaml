image:
  # No image is published. Build one from the Dockerfile and name it here.
  # Ray pods run it too, as their init container.
  repository: keelson
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 200m, memory: 256Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []

# Render the release's Namespace too, for installs without Helm.
createNamespace: false

# The configuration file, less apiVersion and kind: see docs/configuration.md.
# A module's switch also decides its RBAC rules and its webhooks.
config:
  modules:
    shuffle: {enabled: true}
    scheduler: {enabled: true}
    lifecycle: {enabled: true}
    ray: {enabled: true}
