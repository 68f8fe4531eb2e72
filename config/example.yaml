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
metrics: {bindAddress: ":8080"}
health: {bindAddress: ":8081"}
webhook: {bindAddress: ":9443"} # opened only if shuffle or ray is on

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
      #     preferClosestNUMANodes: true
    # KubeSchedulerConfiguration profiles. The default is one, named keelson.
    # profiles:
    #   - schedulerName: keelson

  lifecycle:
    enabled: true
    # Above this share of unhealthy nodes, if they are 3 or more, nothing new is done.
    maxUnhealthyShare: 0.2
    # How long evictions wait after such a halt ends.
    coolDown: 5m
    evictionsPerSecond: 1
    # agents:
    #   - name: katalyst-agent
    #     namespace: katalyst-system
    #     selector: app=katalyst-agent
    #     nodeSelector: pool=batch # the default is every node
    #     handler: generic
    #     taintAfter: 1m
    #     evictAfter: 10m # without it, nothing is evicted
    #     recoverAfter: 10s
    #     startupGrace: 5m

  ray:
    enabled: true
    mTLSEnabled: true
    # Runs "keelson ray issue-cert" in Ray's pods. The default is $KEELSON_IMAGE,
    # which the chart sets to the daemon's own image.
    initImage: keelson:dev
    clusterDomain: cluster.local
    # Where KubeRay's operator runs. It must reach each dashboard.
    operatorNamespaces: [ray-system, kuberay-system, kuberay-operator]
    # Who may scrape Ray's metrics.
    monitoringNamespaces: [monitoring, openshift-monitoring]
    # More NetworkPolicy peers that may reach each dashboard.
    # dashboardPeers:
    #   - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: airflow}}
