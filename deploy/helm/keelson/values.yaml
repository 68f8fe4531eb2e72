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
# For larger clusters, see the sizing table in docs/performance.md.
resources:
  requests: {cpu: 200m, memory: 256Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}

# Render the release's Namespace too, for installs without Helm.
createNamespace: false

crds:
  # Katalyst's CRD, for lifecycle's generic handler on a cluster that lacks it. It is never removed.
  customNodeResource: false

certManager:
  # Let cert-manager issue the serving certificate, in place of keelson's own CA.
  enabled: false
  # The default is a CA that the chart sets up. An issuer of yours must fill in ca.crt.
  issuerRef: {}

monitoring:
  # The accounts that may scrape /metrics, such as {namespace: monitoring, name: prometheus-k8s}.
  readers: []
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # For your Prometheus' selectors.
  labels: {}
  # What each alert's runbook_url starts with.
  runbookURL: https://github.com/keelson-io/keelson/blob/main/docs/runbook.md

# Run "keelson uninstall" before "helm uninstall".
uninstallHook:
  enabled: false
  force: false

# The configuration file, less apiVersion and kind: see docs/configuration.md.
# A module's switch also decides its RBAC rules and its webhooks.
config:
  modules:
    shuffle: {enabled: true}
    scheduler: {enabled: true}
    lifecycle: {enabled: true}
    ray: {enabled: true}
