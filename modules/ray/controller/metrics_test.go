package controller

import (
	"context"
	"errors"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"

	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
)

func TestUnprotectedClustersAreCountedOnlyIfTheyCanBeListed(t *testing.T) {
	protected := *ct.Decode(ct.Create(t, ct.Config(), ct.Manifest()))
	withoutToken := *ct.Decode(ct.Create(t, ct.Config(), ct.Manifest("spec: {rayVersion: 2.39.0}")))
	notAdmitted := *ct.Decode(ct.Manifest())
	for name, tc := range map[string]struct {
		clusters []rayv1.RayCluster
		err      error
		want     []float64
	}{
		"all are protected": {clusters: []rayv1.RayCluster{protected}, want: []float64{0}},
		"two are not":       {clusters: []rayv1.RayCluster{protected, withoutToken, notAdmitted}, want: []float64{2}},
		"the list fails":    {err: errors.New("forbidden")},
	} {
		t.Run(name, func(t *testing.T) {
			registry := prometheus.NewPedanticRegistry()
			registry.MustRegister(newUnprotectedCollector(ct.Config(), func(context.Context) ([]rayv1.RayCluster, error) {
				return tc.clusters, tc.err
			}))
			var got []float64
			for _, family := range ct.Must(registry.Gather()) {
				got = append(got, family.GetMetric()[0].GetGauge().GetValue())
			}
			ct.Expect(t, "the series", got, tc.want)
		})
	}
}
