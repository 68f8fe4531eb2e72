# Every key of keelson's configuration, with its default. All are optional but the
# first two. Keys that are commented out have no default.
apiVersion: keelson.io/v1alpha1
kind: Configuration

# Holds the Lease and the webhook CA. In a pod, the default is $POD_NAMESPACE.
namespace: keelson-system

log:
  format: json # or text
  verbosity: 0 # up to 6

# 0 leaves throttling to the API server's priority and fairness.
client:
  qps: 0
  burst: 0

leaderElection:
  leaseDuration: 15s # how long a killed leader is waited for
  renewDeadline: 10s # a leader starts no write this long after its last renewal
  retryPeriod: 1s

# host:port or :port; 0 turns a listener off.
metrics:
  bindAddress: ":8080"
  secure: true # TLS, and a token that may get /metrics
health: {bindAddress: ":8081"}
webhook:
  bindAddress: ":9443" # opened only if shuffle or ray is on
  # certDir: /etc/keelson-tls # tls.crt and tls.key from another issuer; the default is keelson's own CA

modules:
  shuffle:
    enabled: true

  scheduler:
    enabled: true
    numa:
      # Who grants CPU and memory on nodes that report by CustomNodeResource:
      # Katalyst's agent (dynamic) or the kubelet (native). NodeResourceTopology
      # reports are always native.
      resourcePluginPolicy: dynamic
      # The resources that share their zones under dynamic.
      alignedResources: [cpu, memory]
      scoringStrategy:
        type: LeastAllocated # or MostAllocated, BalancedAllocation, LeastNUMANodes
        # resources: [{name: cpu, weight: 2}] # from 0 to 100; 0 or unlisted counts as 1
      # Nodes that take any pod though they have no topology report.
      # unconstrainedNodes: pool=general
      # Kubelet settings that no report carries. The first entry that selects a node applies.
      # kubelets:
      #   - nodeSelector: pool=latency
      #     cpuManagerPolicy: static # or none
      #     memoryManagerPolicy: Static # or None; the default is Static if zones list memory
      #     fullPCPUsOnly: true
      #     threadsPerCore: 2
      #     preferAlignCPUsByUncoreCache: true
      #     preferClosestNUMANodes: true
    # KubeSchedulerConfiguration profiles. The default is one, named keelson.
    # profiles:
    #   - schedulerName: keelson

  lifecycle:
    enabled: true
    # Report what would be done, and change nothing.
    dryRun: false
    # With more unhealthy nodes than this, nothing new is done. Each is a count or a
    # percentage, and fewer than 3 nodes never exceed a percentage.
    maxUnhealthy: 20%
    maxUnhealthyPerZone: 55%
    # How long evictions wait after such a halt ends.
    coolDown: 5m
    taintsPerSecond: 2
    evictionsPerSecond: 1
    # For agents with probeKubelet.
    kubeletProbe:
      period: 10s
      timeout: 3s
      # caFile: /etc/kubelet-ca/ca.crt # the default is the cluster's CA
      insecureSkipTLSVerify: false
      allowLoopback: false # for clusters on one machine
    # agents:
    #   - name: gpu-plugin
    #     namespace: kube-system
    #     selector: app=gpu-plugin
    #     daemonSet: gpu-plugin # count only this DaemonSet's pods; the default is any
    #     nodeSelector: pool=gpu # the default is every node
    #     nodeConditions: [{type: GPUUnhealthy, status: "True"}] # these count as failure too
    #     probeKubelet: false
    #     handler: node # the default is generic
    #     taintAfter: 1m
    #     evictAfter: 10m # without it, nothing is evicted
    #     evictSelector: needs-gpu=true # for handler node
    #     recoverAfter: 10s
    #     startupGrace: 5m

  ray:
    enabled: true
    # namespaces: [team-a, team-b] # the default is all
    # warnNamespaces: [team-b] # here new clusters are left as they are, with a warning
    # Refuse a cluster whose Ray is too old for tokens.
    requireToken: false
    mTLSEnabled: true
    # Runs "keelson ray issue-cert" in Ray's pods. The default is $KEELSON_IMAGE,
    # which the chart sets to the daemon's own image.
    initImage: keelson:dev
    # imagePullSecrets: [pull] # for the images that keelson adds, in each cluster's namespace
    clusterDomain: cluster.local
    # A cluster with its own env, volumes or the like gets TLS as its pods are created, so that
    # Argo CD shows it Synced. With false, it can scale while keelson is down instead.
    podInjection: true
    # Switch layers in some namespaces. This one is for the CodeFlare SDK, which sends no token.
    # overrides:
    #   - namespaces: [notebooks]
    #     tokenEnabled: false
    #     mTLSEnabled: true
    #     networkPolicies: standard # or minimal, or none
    #     dashboardPeers: [{podSelector: {}}]
    # ingressDomain: ray.example.com # without it, nothing is published
    ingress:
      # className: nginx
      # annotations: {}
      # A dashboard is published only with one of these two.
      # tlsSecretName: wildcard
      useDefaultCertificate: false
    # On OpenShift, published clusters get its login in place of a token.
    rayDashboardOAuthEnabled: true
    # oauthProxyImage: example.com/oauth-proxy:4 # needed for that
    # Who may reach what is published.
    ingressPeers:
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress-nginx}}
      - namespaceSelector: {matchLabels: {policy-group.network.openshift.io/ingress: ""}}
    # KubeRay's operator is found by its RBAC permissions. Pods with its label in these namespaces need none.
    operatorNamespaces: [ray-system, kuberay-system, kuberay-operator]
    # Who may scrape Ray's metrics.
    monitoringNamespaces: [monitoring, openshift-monitoring, prometheus-system]
    # More NetworkPolicy peers that may reach each dashboard.
    # dashboardPeers:
    #   - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: airflow}}
    # Who may reach Serve. The default is anyone.
    # servePeers:
    #   - podSelector: {}
    # Other ports of every Ray pod, such as a service mesh's.
    # extraRules:
    #   - {from: [{namespaceSelector: {}}], ports: [15008]}
