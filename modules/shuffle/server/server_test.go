package server_test

import (
	"strings"
	"testing"

	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
)

func TestBasePathHasOnlyWritableDataMounts(t *testing.T) {
	rss := shuffletest.Service(t, `shuffleServer:
  hostPathMounts: {/logs: /logs, /ssd: /data2/}
  logHostPath: /logs
  volumes: [{name: s, secret: {}}, {name: c, configMap: {}}, {name: d, emptyDir: {}}]
  volumeMounts: [{name: s, mountPath: /s}, {name: c, mountPath: /c}, {name: d, mountPath: /ro, readOnly: true}, {name: claim, mountPath: /data10}]`)
	shuffletest.Expect(t, "basePath", server.GenerateProperties(rss)["rss.storage.basePath"], "/data10/rssdata,/data2/rssdata")
	if conf := shuffletest.Render(t, shuffletest.Service(t, "{}"), "rss.storage.basePath /mine").ServerConfig.Data["server.conf"]; !strings.Contains(conf, "rss.storage.basePath /mine\n") {
		t.Errorf("with no data mount, the user's value is gone:\n%s", conf)
	}
}
