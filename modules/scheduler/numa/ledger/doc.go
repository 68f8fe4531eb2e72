// Package ledger keeps track of what each node's kubelet may have allocated right now.
//
// A topology report shows a node as it was at some unknown time in the past. The ledger records when
// it saw each pod come and go (podrecord.go). For each node, it then:
//
//  1. finds the pods that the latest report includes (interpret.go);
//  2. replays what has happened since (timeline.go), in every order that the API leaves open (replay.go);
//  3. tries the new pod in every usage that the replay ends in (verdict.go);
//  4. holds the pod's bind while admitting it early could get it or an earlier pod rejected (binds.go).
//
// A pod is first "reserved", which charges it to the node. Its bind may be "held", and is then "released"
// to the API server. The pod is "seen bound" when the watch shows the bind, and "admitted" when its status
// has a start time. It is "in flight" from its release, or another scheduler's bind, until it is admitted.
//
// keelson "refuses" a pod, which can be tried again. A kubelet "rejects" one, which is final.
// Pods have the same "shape" if every machine treats them alike; see kubelet.Demand.
// docs/design/numa.md has a worked example.
package ledger
