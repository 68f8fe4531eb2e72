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

	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

const repository = "../.."

func TestMetrics(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--replicas", "0", "--config", ConfigFile(t, twoAgents))
	keelson := c.Daemon(t)

	t.Run("are only for callers that Kubernetes authorizes, on a follower too", func(t *testing.T) {
		LeaderOf(t, c, keelson)
		follower := c.Daemon(t, "--modules", "lifecycle")
		for token, want := range map[string]int{"": http.StatusUnauthorized, c.Token(t): http.StatusForbidden} {
			status, _, err := Get(t.Context(), follower, "/metrics", token)
			Must(t, err)
			Must(t, Want("the status", status, want))
		}
		Must(t, Want("modules", c.Scrape(t, follower).Sum("keelson_module_enabled"), 1))
		Must(t, follower.Stop())
		// The follower has emptied the webhook configurations of the modules that it does not run.
		Must(t, keelson.Stop())
	})

	t.Run("are plain HTTP if asked", func(t *testing.T) {
		address := c.Daemon(t, "--metrics-secure=false").Address("metrics")
		req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+"/metrics", nil)
		Must(t, err)
		resp, err := http.DefaultClient.Do(req)
		Must(t, err)
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		Must(t, err)
		Must(t, Contains(string(body), "keelson_build_info"))
	})

	t.Run("once the modules have worked", func(t *testing.T) {
		keelson := c.Daemon(t)
		shuffletest.NewService(t, c).Apply().Settle()
		AwaitPhase(t, c, CreatePod(t, c, "default", shapes.Pod("pod", "1")), corev1.PodRunning)
		exported := c.Scrape(t, keelson)

		t.Run("include all that the alerts, the dashboard and the docs name", func(t *testing.T) {
			files, err := fs.Glob(os.DirFS(repository), "docs/*.md")
			Must(t, err)
			files = append(files, "README.md", "CHANGELOG.md",
				"deploy/helm/keelson/files/alerts.yaml", "deploy/helm/keelson/files/dashboard.json")
			for _, file := range files {
				if err := checkMetricNames(exported, ReadFile(t, filepath.Join(repository, file))); err != nil {
					t.Errorf("%s: %v", file, err)
				}
			}
			// This shows that the check can fail.
			Must(t, Refused(checkMetricNames(exported, `keelson_nope + keelson_leader{nope="1"}`), "keelson_nope", "label nope"))
		})
		t.Run("are all in the reference", func(t *testing.T) {
			reference := ReadFile(t, filepath.Join(repository, "docs/metrics.md"))
			for name := range exported {
				if strings.HasPrefix(name, "keelson_") && !strings.Contains(reference, "`"+name+"`") {
					t.Errorf("docs/metrics.md lacks %s", name)
				}
			}
		})
	})
}

// checkMetricNames is nil if each metric in a text is exported, and has the first label that it is selected by.
func checkMetricNames(exported Metrics, text string) error {
	mention := regexp.MustCompile(`\b((?:keelson|scheduler|controller_runtime|process|go)_[a-z0-9_]*[a-z0-9])\b(?:\{(\w+))?`)
	var errs []error
	for _, match := range mention.FindAllStringSubmatch(text, -1) {
		name, label := match[1], match[2]
		family := exported[strings.TrimSuffix(name, "_bucket")]
		if family == nil {
			errs = append(errs, fmt.Errorf("%s is not exported", name))
			continue
		}
		// Prometheus adds the label "job" itself.
		if label == "" || label == "job" {
			continue
		}
		if !slices.ContainsFunc(family.Metric[0].Label, func(l *dto.LabelPair) bool { return l.GetName() == label }) {
			errs = append(errs, fmt.Errorf("%s has no label %s", name, label))
		}
	}
	return errors.Join(errs...)
}
