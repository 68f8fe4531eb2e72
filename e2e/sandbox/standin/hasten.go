package standin

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Hasten cuts the periods in the objects of deploy/examples/shuffle.yaml, so that a drain takes a second or two.
// Real jobs would fail with them. Other objects are left as they are.
func Hasten(objects []*unstructured.Unstructured) error {
	for _, obj := range objects {
		if obj.GetKind() == "RemoteShuffleService" {
			for field, seconds := range map[string]int64{"settleSeconds": 1, "clientTimeoutSeconds": 2} {
				if err := unstructured.SetNestedField(obj.Object, seconds, "spec", "shuffleServer", "drain", field); err != nil {
					return err
				}
			}
		}
		for file, lines := range map[string]string{
			"coordinator.conf": "rss.coordinator.exclude.nodes.check.interval.ms 100\n" +
				"rss.coordinator.server.heartbeat.timeout 1500\nrss.coordinator.app.expired 400\n",
			"server.conf": "rss.server.app.expired.withoutHeartbeat 400\nrss.server.heartbeat.delay 50\nrss.server.heartbeat.interval 100\n",
		} {
			text, found, _ := unstructured.NestedString(obj.Object, "data", file)
			if !found {
				continue
			}
			if err := unstructured.SetNestedField(obj.Object, text+lines, "data", file); err != nil {
				return err
			}
		}
	}
	return nil
}
