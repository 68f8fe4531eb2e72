package webhook_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/platform/lenient"
	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
	"github.com/keelson-io/keelson/modules/ray/settings"
	"github.com/keelson-io/keelson/modules/ray/webhook"
)

// clusterReader serves one cluster. Without one, it fails.
type clusterReader struct {
	client.Reader
	manifest []byte
}

func (r clusterReader) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if r.manifest == nil {
		return errors.New("forbidden")
	}
	_, err := lenient.Decode(r.manifest, into)
	return err
}

type noLimitRanges struct{ ct.Lookups }

func (noLimitRanges) LimitRanges(context.Context, string) ([]corev1.LimitRange, error) {
	return nil, errors.New("forbidden")
}

func TestNoPodStartsWithoutTLS(t *testing.T) {
	cfg := new(settings.Default())
	stored := ct.Create(t, cfg, ct.WithEnv("{name: OWN}"))
	template := ct.Decode(stored).Spec.HeadGroupSpec.Template
	template.Labels["ray.io/node-type"] = "head"
	pod := ct.Must(json.Marshal(corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}))
	handlerFor := func(cluster []byte) *webhook.Pods {
		return &webhook.Pods{Config: cfg, Lookups: ct.Lookups{}, Cache: clusterReader{}, Live: clusterReader{manifest: cluster}}
	}
	expectTLS := func(t *testing.T, handler *webhook.Pods) {
		t.Helper()
		response := handler.Mutate(t.Context(), ct.Request(pod, nil))
		patched := string(ct.Apply(pod, response.Patches))
		if !response.Allowed || !strings.Contains(patched, "RAY_USE_TLS") || !strings.Contains(patched, "keelson-issue-cert") {
			t.Errorf("the result is %v, and the pod is %s", response.Result, patched)
		}
	}

	t.Run("a pod of a cluster that cannot be decoded gets it", func(t *testing.T) {
		expectTLS(t, handlerFor(ct.Edit(stored, headCPU("1e0.5"))))
	})
	t.Run("a pod gets it while LimitRanges cannot be listed", func(t *testing.T) {
		handler := handlerFor(stored)
		handler.Lookups = noLimitRanges{}
		expectTLS(t, handler)
	})
	t.Run("a pod whose cluster cannot be read is refused", func(t *testing.T) {
		expectRefusal(t, handlerFor(nil).Mutate(t.Context(), ct.Request(pod, nil)), "read the RayCluster")
	})
}
