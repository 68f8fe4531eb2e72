// Package kubescheduler embeds kube-scheduler. It is the only package that imports k8s.io/kubernetes/pkg/scheduler,
// which is not an API and changes with every release. The NUMA plugin uses only the public k8s.io/kube-scheduler/framework.
//
// # Checklist for a new version of Kubernetes
//
// Each item says what keelson relies on, and what fails if upstream changes it.
//
//  1. informers.go gives kube-scheduler the shared informers by overriding one method for each API group. If it reads
//     another group, New fails, and so does TestKubeSchedulerReadsOnlySharedInformers. Override that group too.
//  2. chooser.go replaces Scheduler.SchedulePod, and profile.go skips RunFilterPluginsWithNominatedPods on a node that has no
//     nominated pods. TestUpstreamFunctionsAreAsReviewed fails if the skipped code changes. The chooser may call the original up to
//     three times in one cycle, which TestAPodGoesToANodeThatCanTakeItAtOnce in e2e/scheduler does.
//  3. features.go sets the emulated version of the global feature gate, and wraps the gate to keep OpportunisticBatching on.
//     Upstream does not test that combination. The tests in e2e/platform/versions_test.go do, on the oldest supported
//     version. When the feature's gate is removed, the wrapper no longer compiles and can be deleted.
//  4. order.go reads QueuedPodInfo.PodSignature, and internal.go uses the internal configuration types. The compiler
//     shows a change in those.
//  5. platform/informers trims pods. TestKubeSchedulerReadsNoTrimmedFieldOfAPod fails if
//     kube-scheduler starts to mention a field that is dropped. If it reads that field of a pod that lacks it, keep the field.
//  6. platform/informers pages through the first list of pods, and hides an expired page from client-go's pager.
//     TestUpstreamFunctionsAreAsReviewed fails if the pager changes.
//  7. platform/leader takes an update with no holder for a release. TestAStoppingLeaderReleasesOnlyItsOwnLease
//     runs client-go's own elector.
//  8. lifecycle and nodes call a few functions of the DaemonSet controller and of the API server's Node registry.
//     The compiler shows a change in those.
//  9. signature.go replaces a part of a pod's signature, which works because later plugins overwrite earlier ones.
//     TestExecutorsAreBatchedAlthoughEachHasItsOwnLabel in e2e/scheduler fails if that ends.
//  10. features.go also keeps GenericWorkload on, and gangcycle.go and gangevents.go wrap the cycle and the queue of
//     pod groups. TestGangsStartWholeOrNotAtAll in e2e/scheduler covers them.
//  11. simulator.go runs a profile's plugins with no scheduler around them. TestExplainAgreesWithTheRunningScheduler covers it.
//  12. rankings.go takes the place of kube-scheduler's batching, and knows which scores follow from a node's load alone.
//     TestARankingChoosesAsGoodANodeAsASearchWould fails if that changes. refusal.go lists the filters that read
//     nothing but the pod and its node, and victims.go relies on preemption taking only lower priorities. Read those again.
//  13. conditions.go takes the failure handler's write. TestUpstreamFunctionsAreAsReviewed fails if that write changes.
//
// Then raise kubeversion.Newest, compare numa/kubelet with the kubelet's changes (docs/design/numa.md maps
// one to the other), and run "make test-long".
package kubescheduler
