package sandboxtest

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
)

// Metrics is one scrape.
type Metrics map[string]*dto.MetricFamily

// APIServerMetrics scrapes the API server.
func (c *Cluster) APIServerMetrics(t testing.TB) Metrics {
	t.Helper()
	text, err := c.Kube.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	Must(t, err)
	return parseMetrics(t, text, expfmt.TypeTextPlain)
}

// Scrape scrapes a replica of keelson as a Prometheus that was given the chart's role.
func (c *Cluster) Scrape(t testing.TB, p *daemon.Process) (metrics Metrics) {
	t.Helper()
	Eventually(t, func() (err error) {
		metrics, err = c.TryScrape(t, p)
		return err
	})
	return metrics
}

// TryScrape is Scrape for a replica that may have exited.
func (c *Cluster) TryScrape(t testing.TB, p *daemon.Process) (Metrics, error) {
	t.Helper()
	if c.scraper.Load() == nil {
		c.scraper.Store(new(c.Token(t, "keelson-metrics-reader")))
	}
	status, body, err := Get(t.Context(), p, "/metrics", *c.scraper.Load())
	if err != nil {
		return nil, err
	}
	if status != http.StatusOK {
		return nil, Want("the status of /metrics", status, http.StatusOK)
	}
	return parseMetrics(t, body, expfmt.TypeProtoDelim), nil
}

// Get asks the metrics port. It does not verify the replica, which is our own child on loopback.
func Get(ctx context.Context, p *daemon.Process, path, token string) (status int, body []byte, _ error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+p.Address("metrics")+path, nil)
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	// Only this format has the fine buckets of native histograms.
	req.Header.Set("Accept", string(expfmt.NewFormat(expfmt.TypeProtoDelim)))
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(resp.Body)
	return resp.StatusCode, body, err
}

// Token returns the token of a new ServiceAccount with the given ClusterRoles.
func (c *Cluster) Token(t testing.TB, roles ...string) string {
	t.Helper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, GenerateName: "test-"}}
	Must(t, c.Create(t.Context(), account))
	for _, role := range roles {
		Must(t, c.Create(t.Context(), &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"},
			RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		}))
	}
	token := &authenticationv1.TokenRequest{}
	Must(t, c.SubResource("token").Create(t.Context(), account, token))
	return token.Status.Token
}

func parseMetrics(t testing.TB, body []byte, format expfmt.FormatType) Metrics {
	t.Helper()
	all := Metrics{}
	decoder := expfmt.NewDecoder(bytes.NewReader(body), expfmt.NewFormat(format))
	for {
		family := &dto.MetricFamily{}
		err := decoder.Decode(family)
		if errors.Is(err, io.EOF) {
			return all
		}
		Must(t, err)
		all[family.GetName()] = family
	}
}

// By sums the series of a gauge or counter that have the given label values, by another label.
func (m Metrics) By(name, by string, labelsAndValues ...string) map[string]float64 {
	sums := map[string]float64{}
	for _, series := range m[name].GetMetric() {
		labels := map[string]string{}
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		matches := true
		for pair := range slices.Chunk(labelsAndValues, 2) {
			matches = matches && labels[pair[0]] == pair[1]
		}
		if matches {
			sums[labels[by]] += series.GetGauge().GetValue() + series.GetCounter().GetValue()
		}
	}
	return sums
}

// Sum is By with no grouping.
func (m Metrics) Sum(name string, labelsAndValues ...string) float64 {
	return m.By(name, "", labelsAndValues...)[""]
}
