# Values for Node Feature Discovery's Helm chart, with which it writes the reports that keelson's scheduler needs.
topologyUpdater:
  enable: true
  createCRDs: true
  # The chart mounts the kubelet's socket as a file, which a restart of the kubelet replaces. The updater would then
  # stay Ready and never report again. This path is in the kubelet's directory, which the chart also mounts.
  extraArgs: [-podresources-socket=/host-var/lib/kubelet/pod-resources/kubelet.sock]
