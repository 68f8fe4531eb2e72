package ray

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type flakyDiscovery struct {
	failures int
	group    string
}

func (d *flakyDiscovery) ServerGroups() (*metav1.APIGroupList, error) {
	if d.failures--; d.failures >= 0 {
		return nil, errors.New("unavailable")
	}
	return &metav1.APIGroupList{Groups: []metav1.APIGroup{{Name: d.group}}}, nil
}

func TestOnlyTheRouteAPIMeansOpenShiftAndAnErrorNeverMeansPlain(t *testing.T) {
	for _, tc := range []struct {
		apis        flakyDiscovery
		want, fails bool
	}{
		{flakyDiscovery{0, "config.openshift.io"}, false, false},
		{flakyDiscovery{2, "route.openshift.io"}, true, false},
		{flakyDiscovery{99, "route.openshift.io"}, false, true},
	} {
		if got, err := servesRoutes(&tc.apis); got != tc.want || (err != nil) != tc.fails {
			t.Errorf("%+v gives %t, %v", tc, got, err)
		}
	}
}
