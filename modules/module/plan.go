package module

import (
	"context"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/clients"
)

// Plan is what an uninstall will do.
type Plan struct {
	// Obstacles stop it unless it is forced.
	Obstacles []string `json:"obstacles,omitempty"`
	Steps     []Step   `json:"steps"`
	// Kept is what the user might expect to go, and why it stays.
	Kept []string `json:"kept,omitempty"`
}

// Step is one write.
type Step struct {
	What string                      `json:"what"`
	Do   func(context.Context) error `json:"-"`
}

// Delete plans to delete an object.
func (p *Plan) Delete(c client.Client, kind string, obj client.Object) {
	p.Steps = append(p.Steps, Step{What: "delete " + kind + " " + NameOf(obj), Do: func(ctx context.Context) error {
		return client.IgnoreNotFound(c.Delete(ctx, obj))
	}})
}

// Edit plans a patch of obj. edit is given the latest version, and says whether it changed that.
func Edit[T any, P interface {
	*T
	client.Object
}](p *Plan, c client.Client, what string, obj P, edit func(P) bool,
) {
	if !edit(obj.DeepCopyObject().(P)) {
		return
	}
	p.Steps = append(p.Steps, Step{What: what + " " + NameOf(obj), Do: func(ctx context.Context) error {
		return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			before := P(new(T))
			if err := c.Get(ctx, client.ObjectKeyFromObject(obj), before); err != nil {
				return err
			}
			after := before.DeepCopyObject().(P)
			if edit(after) {
				return c.Patch(ctx, after, clients.MergeFromWithOptimisticLock(before))
			}
			return nil
		}))
	}})
}
