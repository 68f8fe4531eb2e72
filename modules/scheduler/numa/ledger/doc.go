// Package ledger keeps track of what each node's kubelet may have allocated right now.
//
// A topology report shows a node as it was at some unknown time in the past. For each node, the ledger:
//
//  1. records when it saw each pod bound, admitted, terminating and gone (podrecord.go);
//  2. works out which of those pods the latest report includes (interpret.go);
//  3. lists the admissions and departures that the report does not include (timeline.go);
//  4. replays them through the kubelet model, in every order that the API leaves open (replay.go);
//  5. accepts a new pod only if it is admitted in every state that the replay ends in (verdict.go);
//  6. holds the pod's bind while the kubelet could do harm by admitting it early (binds.go).
//
// A pod is "in flight" from its reservation until its status shows that the kubelet has admitted it.
// Pods have the same "shape" if every machine treats them alike; see kubelet.Demand.
// docs/design/numa.md has a worked example.
package ledger
