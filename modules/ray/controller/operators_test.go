package controller

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/ray/resources"
)

// labelledPods lists its pods, and allows only the account "operator" in the namespace "real".
type labelledPods struct {
	client.Client
	pods    []corev1.Pod
	reviews int
}

func (c *labelledPods) add(namespace, account string, created int64) {
	c.pods = append(c.pods, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:         namespace,
			Labels:            map[string]string{resources.ComponentLabel: utils.ComponentName},
			CreationTimestamp: metav1.Unix(created, 0),
		},
		Spec: corev1.PodSpec{ServiceAccountName: account},
	})
}

func (c *labelledPods) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	into.(*corev1.PodList).Items = c.pods
	return nil
}

func (c *labelledPods) Create(_ context.Context, obj client.Object, _ ...client.CreateOption) error {
	c.reviews++
	review := obj.(*authorizationv1.SubjectAccessReview)
	review.Status.Allowed = review.Spec.User == "system:serviceaccount:real:operator"
	return nil
}

func TestATenantsLabelledPodsCostEachReconcileOnlyAFewReviews(t *testing.T) {
	for name, tc := range map[string]struct {
		operatorCreated int64
		wantReconciles  int
	}{
		"the operator was there first": {operatorCreated: 1, wantReconciles: 1},
		"the operator came last":       {operatorCreated: 3, wantReconciles: 11},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := &labelledPods{}
			cluster.add("real", "operator", tc.operatorCreated)
			for i := range 10 * maxReviews {
				cluster.add("tenant", fmt.Sprint("account-", i), 2)
			}
			finder := &operatorFinder{client: cluster, clock: clocktesting.NewFakePassiveClock(time.Now()), reviews: lru.New(1)}

			for reconcile := 1; reconcile <= tc.wantReconciles; reconcile++ {
				cluster.reviews = 0
				found, err := finder.find(t.Context(), "team")
				if err != nil || cluster.reviews > maxReviews {
					t.Fatalf("reconcile %d made %d reviews (%v)", reconcile, cluster.reviews, err)
				}
				if reconcile < tc.wantReconciles && found.askAgainAfter != time.Second {
					t.Fatalf("reconcile %d found %v, and asks again after %s", reconcile, found.namespaces, found.askAgainAfter)
				}
				if reconcile == tc.wantReconciles && fmt.Sprint(found.namespaces) != "[real]" {
					t.Errorf("it found the operator in %v", found.namespaces)
				}
			}
		})
	}
}
