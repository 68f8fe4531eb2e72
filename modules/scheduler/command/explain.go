package command

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/numa"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/ledger"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

func explainCommand(factory *kubeflags.Factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain (POD | KIND/NAME | -f FILE)",
		Short: "Say why a pod waits for a node, and what to do about it",
		Long: "Say why a pod waits for a node, and what to do about it. It runs the scheduler's own filters on the cluster as it is now.\n" +
			"For a workload or a file, it explains a new pod of each pod template.",
		Args: cobra.MaximumNArgs(1),
	}
	flags := factory.Bind(cmd)
	file := cmd.Flags().StringP("filename", "f", "", "file with pods or workloads, or - for standard input")
	cmd.ValidArgsFunction = flags.Names(corev1.SchemeGroupVersion.WithKind("PodList"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (len(args) == 0) == (*file == "") {
			return errors.New("name a pod or a workload, or give a file with -f, but not both")
		}
		ctx := cmd.Context()
		cluster, cfg, connectErr := connect(ctx, flags)
		if connectErr != nil && !apierrors.IsForbidden(connectErr) {
			return connectErr
		}
		namespace, err := flags.Namespace()
		if err != nil {
			return err
		}
		var pods []*corev1.Pod
		if *file != "" {
			pods, err = readSubjectsFrom(*file, cmd.InOrStdin(), namespace)
		} else {
			pods, err = readSubjects(ctx, cluster, namespace, args[0])
		}
		if err != nil {
			return err
		}
		explanations, err := []explanation(nil), connectErr
		if err == nil {
			explanations, err = explainAll(ctx, cluster, cfg, pods)
		}
		if apierrors.IsForbidden(err) && !pods[0].CreationTimestamp.IsZero() {
			explanations, err = []explanation{explainFromRecord(ctx, cluster, pods[0])}, nil
		}
		for i, e := range explanations {
			if i > 0 && flags.Output != "json" {
				_, _ = fmt.Fprintln(cmd.OutOrStdout(), "---")
			}
			err = errors.Join(err, kubeflags.Print(flags.Output, cmd.OutOrStdout(), e, explanation.write))
		}
		return err
	}
	return cmd
}

func explainAll(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, pods []*corev1.Pod) (all []explanation, _ error) {
	s, err := takeSnapshot(ctx, cluster, cfg, focus{subjects: pods})
	if err != nil {
		return nil, err
	}
	// The other members of a gang may use what the pod itself does not.
	subjects := pods
	for _, pod := range pods {
		subjects = append(subjects, s.unboundGangOf(pod)...)
	}
	err = s.simulate(ctx, subjects, func(simulator *kubescheduler.Simulator) error {
		for _, pod := range pods {
			e, err := s.explain(ctx, simulator, pod)
			if err != nil {
				return err
			}
			all = append(all, e)
		}
		return nil
	})
	return all, err
}

// explainFromRecord is for a user who may read only their own namespace. The scheduler's message names no other tenant's pod.
func explainFromRecord(ctx context.Context, cluster module.Cluster, pod *corev1.Pod) explanation {
	e := explanation{Pod: module.NameOf(pod), Notes: kubelet.WhyUnaligned(pod), Nodes: []nodeVerdict{}}
	e.Notes = append(e.Notes, "this is the scheduler's own last verdict, as you may not list the cluster's nodes and pods")
	recorded := recordedVerdict(pod)
	switch {
	case pod.Spec.NodeName != "":
		e.Fits = true
		e.Cause = "it is bound to " + pod.Spec.NodeName
	case recorded != "":
		e.Cause = recorded
	default:
		e.Cause = whyGangIsNotTried(ctx, cluster, pod)
	}
	if e.Cause == "" {
		e.Cause = "no scheduler has tried it; its schedulerName is " + pod.Spec.SchedulerName
	}
	e.Advice = adviceFor(e.Cause)
	return e
}

func recordedVerdict(pod *corev1.Pod) string {
	if _, condition := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled); condition != nil {
		return condition.Message
	}
	return ""
}

func (s *snapshot) explain(ctx context.Context, simulator *kubescheduler.Simulator, pod *corev1.Pod) (explanation, error) {
	e := explanation{Pod: module.NameOf(pod), Notes: kubelet.WhyUnaligned(pod), Nodes: []nodeVerdict{}}
	if pod.Spec.NodeName != "" {
		e.Notes = append(e.Notes, fmt.Sprintf("it is bound to %s; the verdicts are for placing it anew", pod.Spec.NodeName))
		// The pod must not be in its own way.
		defer simulator.Remove(ctx, pod)()
	}
	attempt := simulator.Try(ctx, pod)
	var resolvable []fwk.NodeInfo
	for _, node := range simulator.Nodes() {
		verdict := nodeVerdict{Node: node.Node().Name}
		status := attempt.On(ctx, node)
		if status.IsSuccess() {
			verdict.Fits = true
			verdict.Reason = s.describeFit(pod, verdict.Node)
		} else {
			verdict.Plugin = status.Plugin()
			verdict.Reason = status.Message()
		}
		if status.Code() == fwk.Unschedulable {
			resolvable = append(resolvable, node)
		}
		e.Fits = e.Fits || verdict.Fits
		e.Nodes = append(e.Nodes, verdict)
	}
	e.Groups = groupByReason(e.Nodes)

	ofGang, err := s.whyGangWaits(ctx, simulator, pod, e.Fits)
	if err != nil {
		return e, err
	}
	switch {
	case ofGang != "":
		e.Cause = ofGang
		e.Fits = false
	case attempt.Refusal != nil:
		e.Cause = attempt.Refusal.Message()
	case len(e.Nodes) == 0:
		e.Cause = "the cluster has no nodes"
	case !e.Fits && attempt.IsOversized(resolvable):
		e.Cause = numa.OversizedNote
	case !e.Fits:
		e.Cause = e.Groups[0].Reason
	}
	s.noteScheduler(&e, pod)
	e.Advice = adviceFor(e.Cause)
	return e, nil
}

// noteScheduler adds what the filters cannot show: that keelson does not try the pod, or saw more when it last did.
func (s *snapshot) noteScheduler(e *explanation, pod *corev1.Pod) {
	waits := pod.Spec.NodeName == "" && !pod.CreationTimestamp.IsZero()
	switch recorded := recordedVerdict(pod); {
	case !s.schedules(pod):
		note := fmt.Sprintf("its schedulerName is %s, so keelson does not place it", pod.Spec.SchedulerName)
		if waits && recorded == "" && e.Fits {
			e.Cause = note + ", and no other scheduler has tried it"
		} else {
			e.Notes = append(e.Notes, note)
		}
	case !s.cluster.Config.Modules.IsEnabled(settings.ModuleName):
		e.Cause = "keelson's scheduler is switched off"
	case waits && e.Fits && recorded == "":
		e.Cause = "it fits, and the scheduler has not tried it yet"
	case waits && e.Fits:
		e.Cause = "it fits now, but at its last attempt the scheduler said: " + recorded
	case pod.Status.NominatedNodeName != "" && waits:
		e.Notes = append(e.Notes, "it is nominated for "+pod.Status.NominatedNodeName+", and waits for pods to leave there")
	}
}

func (s *snapshot) describeFit(pod *corev1.Pod, node string) string {
	demand := kubelet.DemandOf(pod)
	if demand == nil {
		return "the pod has nothing to align"
	}
	var options ledger.FitOptions
	if pod.Spec.NodeName == node {
		options.Removed = []*corev1.Pod{pod}
	}
	if verdict := s.tracker.Fit(node, demand, options); len(verdict.Choices) > 0 {
		return "in zone " + describeChoices(verdict)
	}
	if m := s.tracker.Machine(node); m != nil && m.Dynamic {
		return "not aligned: under resourcePluginPolicy dynamic that takes numa_binding"
	}
	return "the node aligns nothing that the pod asks for"
}

// describeChoices lists the zones of each way in which the pod may be placed, as in "0 or 0+1".
func describeChoices(verdict *ledger.Verdict) string {
	choices := sets.New[string]()
	for _, steps := range verdict.Choices {
		var zones kubelet.Mask
		for _, step := range steps {
			zones |= step.Zones
		}
		var ids []string
		for zone := range zones.Zones() {
			ids = append(ids, strconv.Itoa(verdict.Machine.Zones[zone].ID))
		}
		choices.Insert(strings.Join(ids, "+"))
	}
	return strings.Join(sets.List(choices), " or ")
}
