package sandboxtest

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
)

// Metrics is one scrape.
type Metrics map[string]*dto.MetricFamily

// APIServerMetrics scrapes the API server.
func (c *Cluster) APIServerMetrics(t *testing.T) Metrics {
	t.Helper()
	text, err := c.Kube.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	Must(t, err)
	return parseMetrics(t, bytes.NewReader(text))
}

// Scrape scrapes a replica of keelson.
func Scrape(t *testing.T, p *daemon.Process) Metrics {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+p.Address("metrics")+"/metrics", nil)
	Must(t, err)
	resp, err := http.DefaultClient.Do(req)
	Must(t, err)
	defer resp.Body.Close()
	return parseMetrics(t, resp.Body)
}

func parseMetrics(t *testing.T, text io.Reader) Metrics {
	t.Helper()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(text)
	Must(t, err)
	return families
}

// By sums the series of a gauge or counter that have the given label values, by another label.
func (m Metrics) By(name, by string, labelsAndValues ...string) map[string]float64 {
	sums := map[string]float64{}
	for _, series := range m[name].GetMetric() {
		labels, matches := map[string]string{}, true
		for _, label := range series.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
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
