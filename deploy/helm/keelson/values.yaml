image:
  # No image is published. Build one from the Dockerfile and name it here.
  # Ray's pods run the same image as an init container.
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

# Also render the release's Namespace. This is for applying the rendered chart without Helm.
createNamespace: false

crds:
  # Install Katalyst's CustomNodeResource CRD, which lifecycle's generic handler needs. Turn this on only if the
  # cluster lacks the CRD. The chart never removes it.
  customNodeResource: false
  # Install the NodeResourceTopology CRD. With the reporter on, the chart does that anyway if the cluster lacks it. Turn
  # this on to have upgrades keep the CRD current. The chart never removes it.
  nodeResourceTopology: false

# The DaemonSet that reports each node's NUMA topology to the scheduler. See docs/reporter.md.
reporter:
  # Its pods run as root and mount a host path, read-only.
  enabled: false
  # The default is the release's namespace. Name another if that one enforces a Pod Security level; the chart creates it.
  namespace: ""
  kubeletDir: /var/lib/kubelet
  # The reporter does not see these directories of kubeletDir, which hold volumes and keys. Each must exist.
  hiddenDirs: [pods, plugins, pki]
  priorityClassName: system-node-critical
  resources:
    requests: {cpu: 10m, memory: 48Mi}
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
    - operator: Exists

certManager:
  # Let cert-manager issue the webhooks' serving certificate, instead of keelson's own CA.
  enabled: false
  # The issuer to use. The default is a CA that the chart sets up. Your own issuer must put ca.crt in the
  # certificate's Secret.
  issuerRef: {}

monitoring:
  # The ServiceAccounts that may scrape /metrics, such as {namespace: monitoring, name: prometheus-k8s}.
  readers: []
  # serviceMonitor and alerts need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # Add a ConfigMap with a dashboard for Grafana's sidecar to load.
  dashboard: false
  # The labels that your Prometheus selects these objects by.
  labels: {}
  # The page that each alert's runbook_url links to.
  runbookURL: https://github.com/keelson-io/keelson/blob/main/docs/runbook.md

# Make "helm uninstall" run "keelson uninstall" first, as a Job. With force, the Job passes --force.
uninstallHook:
  enabled: false
  force: false

# keelson's configuration file, without apiVersion and kind. See docs/configuration.md.
# A module's enabled key also decides whether the chart installs its RBAC rules and webhooks.
config:
  modules:
    shuffle: {enabled: true}
    scheduler: {enabled: true}
    lifecycle: {enabled: true}
    ray: {enabled: true}
