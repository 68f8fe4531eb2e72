package module

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/informers"
)

const (
	// pageSize bounds how many whole objects a command holds at once.
	pageSize = 250
	// fewNodes is up to how many nodes it is quicker to ask for the pods of each than for all pods.
	fewNodes = 20
)

// EachPage lists a kind page by page, and finds nothing where its CRD is absent. visit may keep the page.
func EachPage[T any, L interface {
	*T
	client.ObjectList
}](ctx context.Context, c Cluster, visit func(L), options ...client.ListOption,
) error {
	for next := ""; ; {
		page := L(new(T))
		if err := c.ListOptional(ctx, page, append(options, client.Limit(pageSize), client.Continue(next))...); err != nil {
			return err
		}
		visit(page)
		next = page.GetContinue()
		if next == "" {
			return nil
		}
	}
}

// Nodes is in order of name. The nodes lack their lists of images, which are most of their size.
func (c Cluster) Nodes(ctx context.Context, selector labels.Selector) (nodes []*corev1.Node, _ error) {
	err := EachPage(ctx, c, func(page *corev1.NodeList) {
		for i := range page.Items {
			node := &page.Items[i]
			node.ManagedFields = nil
			node.Status.Images = nil
			nodes = append(nodes, node)
		}
	}, client.MatchingLabelsSelector{Selector: selector})
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, err
}

// podCache lets the modules share one read of all pods in one command.
type podCache struct {
	pods []*corev1.Pod
	read bool
}

// Pods returns the pods that have not finished. They are trimmed, and must not be changed.
func (c Cluster) Pods(ctx context.Context) (_ []*corev1.Pod, err error) {
	if !c.allPods.read {
		c.allPods.pods, err = c.PodsWhere(ctx, fields.Everything())
		c.allPods.read = err == nil
	}
	return c.allPods.pods, err
}

// PodsOn is Pods for some nodes.
func (c Cluster) PodsOn(ctx context.Context, nodes []string) (pods []*corev1.Pod, _ error) {
	if len(nodes) > fewNodes || c.allPods.read {
		wanted := sets.New(nodes...)
		all, err := c.Pods(ctx)
		return slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool { return !wanted.Has(pod.Spec.NodeName) }), err
	}
	for _, node := range nodes {
		onNode, err := c.PodsWhere(ctx, fields.OneTermEqualSelector("spec.nodeName", node))
		if err != nil {
			return nil, err
		}
		pods = append(pods, onNode...)
	}
	return pods, nil
}

// PodsWhere is Pods for a field selector.
func (c Cluster) PodsWhere(ctx context.Context, selector fields.Selector) (pods []*corev1.Pod, _ error) {
	trimmer := &informers.PodTrimmer{}
	if !selector.Empty() {
		selector = fields.AndSelectors(selector, informers.UnfinishedPods())
	} else {
		selector = informers.UnfinishedPods()
	}
	err := EachPage(ctx, c, func(page *corev1.PodList) {
		for i := range page.Items {
			pod := &page.Items[i]
			pod.ManagedFields = nil
			trimmer.Trim(pod)
			pods = append(pods, pod)
		}
	}, client.MatchingFieldsSelector{Selector: selector})
	return pods, err
}
