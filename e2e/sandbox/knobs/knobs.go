// Package knobs names the annotations and images that steer the sandbox's simulation.
package knobs

const (
	// PodState on a pod is one of the states below. Without it the pod is Ready.
	PodState = "sandbox.keelson.io/state"
	// Unready keeps the pod running, but not Ready.
	Unready = "unready"
	// Crashed stops the pod's containers, as in a crash loop.
	Crashed = "crashed"
	// Succeeded ends the pod.
	Succeeded = "succeeded"
	// Failed ends it with an error.
	Failed = "failed"
	// Unreachable keeps Uniffle running and Ready, but its HTTP port does not answer.
	Unreachable = "unreachable"
	// Frozen keeps the pod Ready while Uniffle does nothing at all, as in a long pause for garbage collection.
	Frozen = "frozen"

	// StopTime on a pod is how long it keeps its resources after its deletion has begun, such as 5s.
	StopTime = "sandbox.keelson.io/stop-time"

	// VolumeLag on a Uniffle pod is how late each version of its ConfigMaps reaches it, such as 2s.
	VolumeLag = "sandbox.keelson.io/volume-lag"
	// StopLag on a Uniffle pod is how long its kubelet takes to begin stopping it.
	StopLag = "sandbox.keelson.io/stop-lag"

	// BrokenTag marks an image that cannot be pulled.
	BrokenTag = ":broken"

	// Adopt on a Node that someone else creates gives it a simulated kubelet. The kwok providers of node autoscalers set it.
	Adopt = "kwok.x-k8s.io/node"
	// Paused set to "true" on a Node stops its kubelet from handling pods.
	Paused = "sandbox.keelson.io/paused"
	// ReportLag on a Node is how late its topology reports are, such as 10s.
	ReportLag = "sandbox.keelson.io/report-lag"
	// Republish on a Node makes it start its exporter again and write a report, each time that the value changes.
	Republish = "sandbox.keelson.io/republish"
	// Restart on a Node restarts its kubelet, each time that the value changes.
	Restart = "sandbox.keelson.io/restart"
	// GPUs on a Node is how many healthy GPUs each zone has, such as "4,3".
	GPUs = "sandbox.keelson.io/gpus"
	// GPU is the name of that resource.
	GPU = "nvidia.com/gpu"

	// ServiceAddress is the cluster IP of the Service "kubernetes". With the API server there, real pods need no kube-proxy.
	ServiceAddress = "10.96.0.1"

	// EtcdFile holds the address of a bare sandbox's etcd, in its directory.
	EtcdFile = "etcd"

	// DataLost is the reason of the Event for a shuffle server that stopped while it held an app.
	DataLost = "ShuffleDataLost"
)
