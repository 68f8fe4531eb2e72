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
	// Unreachable keeps the pod Ready, while its Uniffle stand-in drops every connection.
	Unreachable = "unreachable"

	// BrokenTag marks an image that cannot be pulled.
	BrokenTag = ":broken"

	// Paused set to "true" on a Node stops its kubelet from handling pods.
	Paused = "sandbox.keelson.io/paused"
	// ReportLag on a Node is how late its topology reports are, such as 10s.
	ReportLag = "sandbox.keelson.io/report-lag"
	// Republish on a Node makes it write its report again, each time that the value changes.
	Republish = "sandbox.keelson.io/republish"

	// EtcdFile holds the address of a bare sandbox's etcd, in its directory.
	EtcdFile = "etcd"

	// DataLost is the reason of the Event for a shuffle server that stopped while it held an app.
	DataLost = "ShuffleDataLost"
)
