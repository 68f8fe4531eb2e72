package render_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/shuffle/render"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func TestTheCacheFollowsEachChangeAndNothingElse(t *testing.T) {
	var cache render.Cache
	rss := shuffletest.Service(t, "")
	config := &corev1.ConfigMap{Data: map[string]string{"coordinator.conf": "", "server.conf": "a 1", "log4j2.xml": ""}}
	expect := func(what, serverConf string) {
		t.Helper()
		got, err := cache.Service(rss, config)
		if err != nil {
			t.Fatal(err)
		}
		shuffletest.Expect(t, what, got, shuffletest.Render(t, rss, serverConf))
		// A pass may change what it is given.
		got.ServerConfig.Labels["changed"] = "yes"
		got.ServerTemplates.Improved.Spec.Containers[0].Image = "changed"
		got.Coordinators[0].Name = "changed"
	}
	expect("at first", "a 1")
	config.Data["server.conf"] = "a 2"
	expect("with the same version, which is not read again", "a 1")
	config.ResourceVersion = "2"
	expect("with a new ConfigMap", "a 2")
	rss.Spec.ShuffleServer.Image = "other"
	rss.Generation++
	expect("with a new spec", "a 2")
}
