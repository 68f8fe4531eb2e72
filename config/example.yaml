# This file shows every key of keelson's configuration with its default. Only apiVersion and kind are required.
# Keys that are commented out are not set by default, and their values are examples unless a comment says otherwise.
apiVersion: keelson.io/v1alpha1
kind: Configuration

# The namespace that holds keelson's Lease and its webhook CA. In a pod, the default is $POD_NAMESPACE.
namespace: keelson-system

log:
  format: json # json or text
  verbosity: 0 # from 0 to 6

# Limits keelson's requests to the API server. With qps 0, only API Priority and Fairness throttles them.
client:
  qps: 0
  burst: 0

leaderElection:
  leaseDuration: 15s # How long the other replica waits before it takes over from a killed leader.
  renewDeadline: 10s # The leader starts no write once its last renewal of the Lease is this old.
  retryPeriod: 1s

# Each bindAddress is host:port or :port. The value 0 turns the listener off.
metrics:
  bindAddress: ":8080"
  secure: true # Serve over TLS, and require a token that has the RBAC permission to get /metrics.
health: {bindAddress: ":8081"}
webhook:
  bindAddress: ":9443" # This port is opened only if shuffle or ray is on.
  # A directory with a tls.crt and tls.key from another issuer. By default, keelson uses its own CA.
  # certDir: /etc/keelson-tls

modules:
  shuffle:
    enabled: true
    # Drain the servers of a node that Karpenter marks as drifted, so that Karpenter can replace the node.
    drainDriftedNodes: true

  scheduler:
    enabled: true
    numa:
      # Says what assigns CPUs and memory on nodes whose topology report is a CustomNodeResource. Use dynamic for
      # Katalyst's agent, and native for the kubelet. Nodes that report by NodeResourceTopology are always native.
      resourcePluginPolicy: dynamic
      # With the dynamic policy, these resources must come from the same NUMA zones.
      alignedResources: [cpu, memory]
      scoringStrategy:
        type: LeastAllocated # LeastAllocated, MostAllocated, BalancedAllocation or LeastNUMANodes
        # Each resource's weight in the score, from 0 to 100. A weight of 0, or no entry, counts as 1.
        # resources: [{name: cpu, weight: 2}]
      # Devices that always belong to a NUMA zone. If a Node has one that its topology report lacks, the report is
      # out of date, and pods that need the device do not go there. Any other such device is taken to have no zone.
      zonedDevices: [nvidia.com/gpu, amd.com/gpu]
      # A label selector for nodes that may get NUMA-aligned pods even if they have no topology report.
      # unconstrainedNodes: pool=general
      # Kubelet settings that topology reports do not show. Each node uses the first entry that selects it.
      # kubelets:
      #   - nodeSelector: pool=latency
      #     cpuManagerPolicy: static # static or none. The default is static if the report's zones have CPUs to allocate.
      #     memoryManagerPolicy: Static # Static or None. The default is Static if the report's zones list memory.
      #     fullPCPUsOnly: true
      #     threadsPerCore: 2
      #     preferAlignCPUsByUncoreCache: true
      #     preferClosestNUMANodes: true
    # Ask Karpenter or Cluster Autoscaler for a node when a pod waits only because NUMA zones are fragmented.
    scaleUp:
      enabled: false
      maxPlaceholders: 5 # How many pods can be waiting for a node that has been asked for. From 1 to 100.
      after: 30s # How long a pod waits before keelson asks.
      timeout: 15m # How long a request stands. keelson never asks twice for one pod.
    # The profiles of a KubeSchedulerConfiguration. By default there is one profile, named keelson.
    # profiles:
    #   - schedulerName: keelson

  lifecycle:
    enabled: true
    # Report in Events and metrics what keelson would do, but change nothing.
    dryRun: false
    # Safety limits. keelson adds no taint and evicts no pod while more nodes than this are unhealthy, overall or
    # within one availability zone. Each limit is a count or a percentage. One or two unhealthy nodes never exceed
    # a percentage.
    maxUnhealthy: 20%
    maxUnhealthyPerZone: 55%
    # How long evictions stay paused after a safety limit is no longer exceeded.
    coolDown: 5m
    taintsPerSecond: 2
    evictionsPerSecond: 1
    # How keelson probes each kubelet's /healthz, for agents that set probeKubelet.
    kubeletProbe:
      period: 10s
      timeout: 3s
      # caFile: /etc/kubelet-ca/ca.crt # The default is the cluster's CA.
      insecureSkipTLSVerify: false
      allowLoopback: false # Allow loopback node addresses, for a cluster that runs on one machine.
    # The node agents to watch. The values shown for taintAfter, recoverAfter, startupGrace, after and restarts are
    # their defaults.
    # agents:
    #   - name: gpu-plugin
    #     namespace: kube-system
    #     selector: app=gpu-plugin
    #     daemonSet: gpu-plugin # Count only this DaemonSet's pods. By default, any matching pod counts.
    #     nodeSelector: pool=gpu # The default is every node.
    #     nodeConditions: [{type: GPUUnhealthy, status: "True"}] # These also count as a failure of the agent.
    #     devices: [nvidia.com/gpu] # It also counts as a failure if the Node offers none of these, or fewer than it has.
    #     probeKubelet: false
    #     handler: node # node or generic. The default is generic.
    #     taintAfter: 1m
    #     evictAfter: 10m # Without this key, keelson evicts nothing.
    #     evictSelector: needs-gpu=true # The pods to evict. Only the node handler accepts this key and the next two.
    #     evictRequesting: [nvidia.com/gpu] # Pods that request any of these are evicted too.
    #     drainShuffle: false # Whether the taint drains the node's shuffle servers. The default is true.
    #     repair: # Without this key, keelson restarts nothing.
    #       after: 2m # The wait before the first restart of the agent's pod, and after each one.
    #       restarts: 2
    #       condition: GPUPluginFailed # Set to True on the Node if the restarts do not help. By default, none is.
    #     startupTaint: example.com/gpu-not-ready # A taint that new nodes have, and that keelson lifts once the agent works.
    #     recoverAfter: 10s
    #     startupGrace: 5m

  ray:
    enabled: true
    # The namespaces whose RayClusters keelson protects. The default is all namespaces.
    # namespaces: [team-a, team-b]
    # In these namespaces, keelson leaves a new cluster unchanged, and only warns about what it would do.
    # warnNamespaces: [team-b]
    # Refuse a new cluster whose version of Ray is too old for token authentication.
    requireToken: false
    mTLSEnabled: true
    # The image of the init container that runs "keelson ray issue-cert" in Ray's pods. The default is
    # $KEELSON_IMAGE if that is set. The chart sets it to the daemon's own image.
    initImage: keelson:dev
    # Pull secrets for the images that keelson adds to Ray's pods. They must exist in each cluster's namespace.
    # imagePullSecrets: [pull]
    clusterDomain: cluster.local
    # If a cluster has its own env, volumes or similar lists, keelson adds TLS to each pod as the pod is created, so
    # that Argo CD shows the cluster as Synced. With false, keelson adds TLS to the pod templates instead. Argo CD
    # then sees a difference, but the cluster can add pods while keelson is down.
    podInjection: true
    # Switch token authentication, mutual TLS or NetworkPolicies on or off in some namespaces. This example is for
    # the CodeFlare SDK, which sends no token.
    # overrides:
    #   - namespaces: [notebooks]
    #     tokenEnabled: false
    #     mTLSEnabled: true
    #     networkPolicies: standard # standard, minimal or none
    #     dashboardPeers: [{podSelector: {}}]
    # The domain under which keelson publishes clusters by Ingress or Route. Without it, nothing is published.
    # ingressDomain: ray.example.com
    ingress:
      # className: nginx
      # annotations: {}
      # keelson publishes a dashboard only if tlsSecretName or useDefaultCertificate is set.
      # tlsSecretName: wildcard
      useDefaultCertificate: false
    # On OpenShift, a published cluster's dashboard uses OpenShift's login instead of a token.
    rayDashboardOAuthEnabled: true
    # oauthProxyImage: example.com/oauth-proxy:4 # OpenShift's login needs this image.
    # The NetworkPolicy peers, such as ingress controllers, that may reach the published ports.
    ingressPeers:
      - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress-nginx}}
      - namespaceSelector: {matchLabels: {policy-group.network.openshift.io/ingress: ""}}
    # keelson recognizes KubeRay's operator by its pod label and its RBAC permissions. In these namespaces, the
    # label alone is enough.
    operatorNamespaces: [ray-system, kuberay-system, kuberay-operator]
    # Pods in these namespaces may scrape Ray's metrics.
    monitoringNamespaces: [monitoring, openshift-monitoring, prometheus-system]
    # Additional NetworkPolicy peers that may reach each dashboard.
    # dashboardPeers:
    #   - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: airflow}}
    # The NetworkPolicy peers that may reach Ray Serve. The default is anyone.
    # servePeers:
    #   - podSelector: {}
    # Additional ports to open on every Ray pod, such as those of a service mesh.
    # extraRules:
    #   - {from: [{namespaceSelector: {}}], ports: [15008]}
