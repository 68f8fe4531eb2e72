package nodes

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/kubernetes/pkg/apis/core"
	conversion "k8s.io/kubernetes/pkg/apis/core/v1"
	upstream "k8s.io/kubernetes/pkg/registry/core/node"
)

// Rules are the API server's own rules for a write, applied here to preview it.
// They follow this program's feature gates, not the cluster's.
type Rules struct{ update rest.RESTUpdateStrategy }

// Strategy covers creation, and updates that keep the old status.
func Strategy() Rules { return Rules{update: upstream.Strategy} }

// StatusStrategy covers updates that keep the old spec.
func StatusStrategy() Rules { return Rules{update: upstream.StatusStrategy} }

// Create returns what would be stored, or why it would be refused.
func (Rules) Create(ctx context.Context, node *corev1.Node) (*corev1.Node, error) {
	internal, err := toInternal(node)
	if err != nil {
		return nil, err
	}
	upstream.Strategy.PrepareForCreate(ctx, internal)
	return fromInternal(internal, upstream.Strategy.Validate(ctx, internal))
}

// Update returns what would be stored in place of old, or why it would be refused.
func (r Rules) Update(ctx context.Context, node, old *corev1.Node) (*corev1.Node, error) {
	internal, err := toInternal(node)
	if err != nil {
		return nil, err
	}
	before, err := toInternal(old)
	if err != nil {
		return nil, err
	}
	// The server keeps these, and with no version the update is unconditional.
	internal.UID = cmp.Or(internal.UID, old.UID)
	internal.CreationTimestamp = old.CreationTimestamp
	internal.ResourceVersion = cmp.Or(internal.ResourceVersion, old.ResourceVersion)
	r.update.PrepareForUpdate(ctx, internal, before)
	return fromInternal(internal, r.update.ValidateUpdate(ctx, internal, before))
}

func toInternal(node *corev1.Node) (*core.Node, error) {
	defaulted := node.DeepCopy()
	conversion.SetObjectDefaults_Node(defaulted)
	internal := &core.Node{}
	return internal, conversion.Convert_v1_Node_To_core_Node(defaulted, internal, nil)
}

func fromInternal(internal *core.Node, errs field.ErrorList) (*corev1.Node, error) {
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(core.Kind("Node"), internal.Name, errs)
	}
	node := &corev1.Node{}
	return node, conversion.Convert_core_Node_To_v1_Node(internal, node, nil)
}
