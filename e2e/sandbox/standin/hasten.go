package standin

import (
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Hasten cuts the periods in the objects of deploy/examples/shuffle.yaml, so that a drain takes a second or two.
// Real jobs would fail with them. Other objects are left as they are.
func Hasten(objects []*unstructured.Unstructured) (err error) {
	for _, obj := range objects {
		if obj.GetKind() == "RemoteShuffleService" {
			err = errors.Join(err,
				unstructured.SetNestedField(obj.Object, int64(1), "spec", "shuffleServer", "drain", "settleSeconds"),
				unstructured.SetNestedField(obj.Object, int64(2), "spec", "shuffleServer", "drain", "clientTimeoutSeconds"))
		}
		for file, lines := range map[string]string{
			"coordinator.conf": "rss.coordinator.exclude.nodes.check.interval.ms 100\n" +
				"rss.coordinator.server.heartbeat.timeout 1500\nrss.coordinator.app.expired 400\n",
			"server.conf": "rss.server.app.expired.withoutHeartbeat 400\nrss.server.heartbeat.delay 50\nrss.server.heartbeat.interval 100\n",
		} {
			if text, found, _ := unstructured.NestedString(obj.Object, "data", file); found {
				err = errors.Join(err, unstructured.SetNestedField(obj.Object, text+lines, "data", file))
			}
		}
	}
	return err
}
