package platform

import (
	"context"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Removal is the plan of an uninstall.
type Removal struct {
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
func (r *Removal) Delete(c client.Client, kind string, obj client.Object) {
	r.Steps = append(r.Steps, Step{"delete " + kind + " " + NameOf(obj), func(ctx context.Context) error {
		return client.IgnoreNotFound(c.Delete(ctx, obj))
	}})
}

// Edit plans a patch of obj. edit is given the latest version, and says whether it changed that.
func Edit[T any, P interface {
	*T
	client.Object
}](r *Removal, c client.Client, what string, obj P, edit func(P) bool,
) {
	if !edit(obj.DeepCopyObject().(P)) {
		return
	}
	r.Steps = append(r.Steps, Step{what + " " + NameOf(obj), func(ctx context.Context) error {
		return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			before := P(new(T))
			if err := c.Get(ctx, client.ObjectKeyFromObject(obj), before); err != nil {
				return err
			}
			if after := before.DeepCopyObject().(P); edit(after) {
				return c.Patch(ctx, after, Locked(before))
			}
			return nil
		}))
	}})
}
