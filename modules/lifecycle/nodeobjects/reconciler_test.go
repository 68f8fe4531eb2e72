package nodeobjects

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestTheNodeBecomesAnOwnerAndOtherOwnersStay(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", UID: "new"}}
	nodeRef := func(uid types.UID, controller bool) metav1.OwnerReference {
		return metav1.OwnerReference{
			APIVersion: "v1", Kind: "Node", Name: "n", UID: uid, Controller: &controller, BlockOwnerDeletion: new(true),
		}
	}
	theirs := metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Pool", Name: "p", UID: "pool", Controller: new(true)}
	type owners = []metav1.OwnerReference
	for name, tc := range map[string]struct{ before, want owners }{
		"no owner":                    {want: owners{nodeRef("new", true)}},
		"an earlier node of its name": {before: owners{nodeRef("old", true)}, want: owners{nodeRef("new", true)}},
		"another controller":          {before: owners{theirs}, want: owners{theirs, nodeRef("new", false)}},
		"the node is an owner":        {before: owners{nodeRef("new", false)}, want: owners{nodeRef("new", false)}},
	} {
		t.Run(name, func(t *testing.T) {
			obj := &metav1.ObjectMeta{OwnerReferences: tc.before}
			setOwner(obj, node)
			if diff := cmp.Diff(tc.want, obj.OwnerReferences); diff != "" {
				t.Errorf("owners (-want +got):\n%s", diff)
			}
		})
	}
}
