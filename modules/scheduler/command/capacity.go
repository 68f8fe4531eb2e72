package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/cli/kubeflags"
	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
)

const (
	// mostCounted is the most pods that a Kubernetes cluster can have.
	mostCounted = 150_000
	// plentyOfRoom is from how many pods on it is not worth looking for room for one more.
	plentyOfRoom = 1000
)

type capacity struct {
	// Fits is how many more such pods the scheduler would place, and FitsByTotals how many it would if nodes had no zones.
	Fits         int `json:"fits"`
	FitsByTotals int `json:"fitsByTotals"`
	// OneMore is the fewest pods that were found to make room for one pod beyond Fits.
	OneMore *moves `json:"oneMore,omitempty"`
}

type capacityFlags struct {
	cpu, memory, file, selector string
	resources                   map[string]string
}

func capacityCommand(factory *kubeflags.Factory) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "capacity (--cpu N --memory M | -f FILE)",
		Short: "Count how many more pods of one shape fit",
		Long: "Count how many more pods of one shape fit, by the scheduler's own filters. It changes nothing.\n" +
			"The flags describe a Guaranteed pod with one container. A file can describe any pod.",
		Args: cobra.NoArgs,
	}
	flags := factory.Bind(cmd)
	var f capacityFlags
	cmd.Flags().StringVar(&f.cpu, "cpu", "", "the pod's CPUs")
	cmd.Flags().StringVar(&f.memory, "memory", "", "the pod's memory, such as 16Gi")
	cmd.Flags().StringToStringVar(&f.resources, "resource", nil, "another of its resources, such as nvidia.com/gpu=1")
	cmd.Flags().StringVarP(&f.file, "filename", "f", "", "file with one pod or one pod template, or - for standard input")
	cmd.Flags().StringVarP(&f.selector, "selector", "l", "", "label selector of the nodes to count on")
	cmd.MarkFlagsRequiredTogether("cpu", "memory")
	cmd.MarkFlagsOneRequired("cpu", "filename")
	cmd.MarkFlagsMutuallyExclusive("cpu", "filename")
	cmd.MarkFlagsMutuallyExclusive("resource", "filename")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		selector, err := labels.Parse(f.selector)
		if err != nil {
			return fmt.Errorf("--selector: %w", err)
		}
		namespace, err := flags.Namespace()
		if err != nil {
			return err
		}
		pod, err := f.pod(cmd.InOrStdin(), namespace)
		if err != nil {
			return err
		}
		cluster, cfg, err := connect(ctx, flags)
		if err != nil {
			return err
		}
		s, err := takeSnapshot(ctx, cluster, cfg, focus{subjects: []*corev1.Pod{pod}, largest: mostPlainPodsTried})
		if err != nil {
			return err
		}
		// Any bound pod may have to move.
		return s.simulate(ctx, append([]*corev1.Pod{pod}, s.pods...), func(simulator *kubescheduler.Simulator) error {
			result, err := measureCapacity(ctx, simulator, pod, selector)
			if err != nil {
				return err
			}
			return kubeflags.Print(flags.Output, cmd.OutOrStdout(), result, capacity.write)
		})
	}
	return cmd
}

func (f capacityFlags) pod(stdin io.Reader, namespace string) (*corev1.Pod, error) {
	if f.file != "" {
		pods, err := readSubjectsFrom(f.file, stdin, namespace)
		if err != nil {
			return nil, err
		}
		if len(pods) > 1 {
			return nil, fmt.Errorf("%s has %d pods or pod templates, and capacity takes one", f.file, len(pods))
		}
		// The file may be that of a pod that exists.
		pod := pods[0]
		pod.UID = ""
		pod.CreationTimestamp = metav1.Time{}
		pod.Status = corev1.PodStatus{}
		return asIfCreated(pod), nil
	}
	limits := corev1.ResourceList{}
	add := func(flag, name, value string) error {
		amount, err := resource.ParseQuantity(value)
		if err != nil || amount.Sign() <= 0 {
			return fmt.Errorf("%s: %q is not a quantity above 0", flag, value)
		}
		limits[corev1.ResourceName(name)] = amount
		return nil
	}
	err := errors.Join(add("--cpu", "cpu", f.cpu), add("--memory", "memory", f.memory))
	for name, value := range f.resources {
		err = errors.Join(err, add("--resource "+name, name, value))
		if !strings.Contains(name, "/") && !strings.HasPrefix(name, corev1.ResourceHugePagesPrefix) && name != "ephemeral-storage" {
			err = errors.Join(err, fmt.Errorf("--resource %s: must be hugepages-SIZE, ephemeral-storage, or a name with a domain", name))
		}
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Resources: corev1.ResourceRequirements{Limits: limits}}}}}
	pod.Namespace = namespace
	pod.Name = "pod"
	return asIfCreated(pod), err
}

func measureCapacity(ctx context.Context, simulator *kubescheduler.Simulator, pod *corev1.Pod, selector labels.Selector) (result capacity, _ error) {
	nodes := slices.DeleteFunc(simulator.Nodes(), func(node fwk.NodeInfo) bool { return !selector.Matches(labels.Set(node.Node().Labels)) })
	if len(nodes) == 0 && !selector.Empty() {
		return result, fmt.Errorf("no node matches %s", selector)
	}
	if refusal := simulator.Try(ctx, pod).Refusal; refusal != nil {
		return result, fmt.Errorf("no such pod can be placed: %s", refusal.Message())
	}
	result.FitsByTotals = filler{simulator: simulator, pod: pod, byTotals: true}.count(ctx, nodes)
	byZones := filler{simulator: simulator, pod: pod}
	result.Fits = byZones.count(ctx, nodes)
	if result.Fits >= plentyOfRoom {
		return result, nil
	}
	_, undo := byZones.fill(ctx, nodes)
	defer undo()
	var err error
	result.OneMore, err = byZones.fewestMoves(ctx, nodes)
	return result, err
}

func (c capacity) write(out io.Writer) error {
	lines := []string{fmt.Sprintf("%d more such pod(s) fit. By the nodes' totals, %d would.", c.Fits, c.FitsByTotals)}
	switch {
	case c.OneMore != nil:
		lines = append(lines, fmt.Sprintf("One more would fit on %s if %d pod(s) were evicted, for which there is room elsewhere: %s",
			c.OneMore.Node, len(c.OneMore.Pods), module.TruncatedList(c.OneMore.Pods)))
	case c.Fits < plentyOfRoom:
		lines = append(lines, "No pods were found whose move would make room for one more.")
	}
	_, err := fmt.Fprintln(out, strings.Join(lines, "\n"))
	return err
}
