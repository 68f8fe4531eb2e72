package platform_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const chart = "../../deploy/helm/keelson"

func TestMetrics(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--config", ConfigFile(t, twoAgents))
	keelson := c.Daemon(t)

	t.Run("are only for callers that Kubernetes authorizes, on a follower too", func(t *testing.T) {
		LeaderOf(t, c, keelson)
		follower := c.Daemon(t, "--modules", "lifecycle")
		for token, want := range map[string]int{"": http.StatusUnauthorized, c.Token(t): http.StatusForbidden} {
			status, _, err := Get(t.Context(), follower, "/metrics", token)
			Must(t, errors.Join(err, Want("the status", status, want)))
		}
		Must(t, errors.Join(Want("modules", c.Scrape(t, follower).Sum("keelson_module_enabled"), 1), follower.Stop()))
		// That replica has emptied the registrations.
		Must(t, keelson.Stop())
	})

	t.Run("are plain HTTP if asked", func(t *testing.T) {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+c.Daemon(t, "--metrics-secure=false").Address("metrics")+"/metrics", nil)
		Must(t, err)
		resp, err := http.DefaultClient.Do(req)
		Must(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		Must(t, errors.Join(err, Contains(string(body), "keelson_build_info")))
	})

	t.Run("include all that alerts, panels and docs name, and the docs name all of ours", func(t *testing.T) {
		keelson := c.Daemon(t)
		shuffletest.NewService(t, c).Apply().Settle()
		AwaitPhase(t, c, CreatePod(t, c, "default", shapes.Pod("pod", "1")), corev1.PodRunning)
		exported, reference := c.Scrape(t, keelson), ReadFile(t, "../../docs/metrics.md")
		docs, _ := fs.Glob(os.DirFS("../.."), "docs/*.md")
		for _, file := range append(docs, "README.md", "CHANGELOG.md", "deploy/helm/keelson/files/alerts.yaml", "deploy/helm/keelson/files/dashboard.json") {
			if err := namesOnly(exported, ReadFile(t, filepath.Join("../..", file))); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
		for name := range exported {
			if strings.HasPrefix(name, "keelson_") && !strings.Contains(reference, "`"+name+"`") {
				t.Errorf("docs/metrics.md lacks %s", name)
			}
		}
		Must(t, Refused(namesOnly(exported, `keelson_nope + keelson_leader{nope="1"}`), "keelson_nope", "label nope"))
	})
}

// namesOnly checks each metric in a text, and the first label that it is selected by.
func namesOnly(exported Metrics, text string) (err error) {
	for _, match := range regexp.MustCompile(`\b((?:keelson|scheduler|controller_runtime|process|go)_[a-z0-9_]*[a-z0-9])\b(?:\{(\w+))?`).FindAllStringSubmatch(text, -1) {
		family, label := exported[strings.TrimSuffix(match[1], "_bucket")], match[2]
		if family == nil {
			err = errors.Join(err, fmt.Errorf("%s is not exported", match[1]))
		} else if label != "" && label != "job" && !slices.ContainsFunc(family.Metric[0].Label, func(l *dto.LabelPair) bool { return l.GetName() == label }) {
			err = errors.Join(err, fmt.Errorf("%s has no label %s", match[1], label))
		}
	}
	return err
}

func TestEveryAlertHasARunbookEntry(t *testing.T) {
	var alerts struct {
		Groups []struct{ Rules []struct{ Alert string } }
	}
	Must(t, yaml.Unmarshal([]byte(ReadFile(t, chart+"/files/alerts.yaml")), &alerts))
	for _, rule := range alerts.Groups[0].Rules {
		Must(t, Contains(ReadFile(t, "../../docs/runbook.md"), "\n### "+rule.Alert+"\n"))
	}
}
