apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509: {clientCAFile: /etc/node/ca.crt}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
makeIPTablesUtilChains: false
# An image that is collected could not be pulled again.
imageGCHighThresholdPercent: 100
# A new device reaches the Node sooner.
nodeStatusUpdateFrequency: 2s

cpuManagerPolicy: static
reservedSystemCPUs: "0,16"
memoryManagerPolicy: Static
# reservedMemory must add up to the other two.
evictionHard: {memory.available: 100Mi}
systemReserved: {memory: 1436Mi}
reservedMemory:
  - {numaNode: 0, limits: {memory: 768Mi}}
  - {numaNode: 1, limits: {memory: 768Mi}}
topologyManagerPolicy: single-numa-node
topologyManagerScope: container
