package lookup

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/modules/platform/health"
)

// scriptedDiscovery answers each request for the Route API with the next error that it is sent.
type scriptedDiscovery chan error

func (d scriptedDiscovery) ServerResourcesForGroupVersionWithContext(
	_ context.Context, groupVersion string,
) (*metav1.APIResourceList, error) {
	if groupVersion != "route.openshift.io/v1" {
		return nil, errors.New("asked about " + groupVersion)
	}
	return &metav1.APIResourceList{}, <-d
}

func TestAFailedDiscoveryDegradesTheModuleUntilThereIsAnAnswer(t *testing.T) {
	for name, tc := range map[string]struct {
		answer error
		want   bool
	}{
		"OpenShift":        {want: true},
		"plain Kubernetes": {answer: apierrors.NewNotFound(schema.GroupResource{}, "")},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				answers := make(scriptedDiscovery)
				moduleHealth := &health.Module{}
				openShift := NewOpenShift(answers, moduleHealth)
				prepared := false
				openShift.OnDetect(func() error {
					prepared = true
					return nil
				})
				ended := make(chan error)
				go func() { ended <- openShift.Run(t.Context()) }()

				answers <- apierrors.NewServiceUnavailable("the aggregated API is down")
				synctest.Wait()
				if reason := moduleHealth.Degraded(); reason == nil || !strings.Contains(reason.Error(), "aggregated API is down") {
					t.Errorf("after a failure, the module's problem is %v", reason)
				}
				if _, err := openShift.Detected(); err == nil {
					t.Error("a failure was taken for an answer")
				}

				// Run would block for ever if it asked again after this answer.
				answers <- tc.answer
				if err := <-ended; err != nil {
					t.Fatal(err)
				}
				if got, err := openShift.Detected(); got != tc.want || prepared != tc.want || err != nil {
					t.Errorf("detected is %t and prepared is %t, with error %v", got, prepared, err)
				}
				if state := moduleHealth.State(); state.Starting || len(state.Problems) > 0 {
					t.Errorf("after the answer, the module's health is %+v", state)
				}
			})
		})
	}
}
