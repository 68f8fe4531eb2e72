package module

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/informers"
)

// pageSize bounds how many whole objects a command holds at once.
const pageSize = 250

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

// EachPod visits the pods that have not finished. They are trimmed.
func (c Cluster) EachPod(ctx context.Context, selector fields.Selector, visit func(*corev1.Pod)) error {
	if selector.Empty() {
		selector = informers.UnfinishedPods()
	} else {
		selector = fields.AndSelectors(selector, informers.UnfinishedPods())
	}
	pages := make(chan podPage)
	var readErr, decodeErr error
	go func() {
		defer close(pages)
		readErr = readPodPages(ctx, c.core, selector, c.buffers, pages)
	}()
	for page := range pages {
		decodeErr = cmp.Or(decodeErr, page.each(c.trimmer, visit))
		c.buffers.Put(page.body)
	}
	return cmp.Or(readErr, decodeErr)
}

// PodsOn returns what EachPod visits on one node. An empty name stands for the pods that have no node.
func (c Cluster) PodsOn(ctx context.Context, node string) (pods []*corev1.Pod, _ error) {
	err := c.EachPod(ctx, fields.OneTermEqualSelector("spec.nodeName", node), func(pod *corev1.Pod) { pods = append(pods, pod) })
	return pods, err
}
