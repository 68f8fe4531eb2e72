package main

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/config"
	lifecyclesettings "github.com/keelson-io/keelson/modules/lifecycle/settings"
)

const header = "apiVersion: keelson.io/v1alpha1\nkind: Configuration\n"

const clean = header + `modules:
  ray:
    enabled: false
  lifecycle:
    agents:
      - name: agent
        namespace: system
        selector: app=agent
        evictAfter: 10m
`

func parse(text string) (*config.Configuration, error) {
	cfg := modules().DefaultConfig()
	return cfg, config.Parse([]byte(text), cfg)
}

func mustParse(t *testing.T, text string) *config.Configuration {
	t.Helper()
	cfg, err := parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func asYAML(t *testing.T, cfg *config.Configuration) string {
	t.Helper()
	text, err := yaml.Marshal(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAnAgentGetsDefaultsForWhatItLeavesOut(t *testing.T) {
	cfg := mustParse(t, clean)
	want := []lifecyclesettings.Agent{{
		Name:         "agent",
		Namespace:    "system",
		Selector:     "app=agent",
		Handler:      "generic",
		TaintAfter:   metav1.Duration{Duration: time.Minute},
		EvictAfter:   &metav1.Duration{Duration: 10 * time.Minute},
		RecoverAfter: metav1.Duration{Duration: 10 * time.Second},
		StartupGrace: metav1.Duration{Duration: 5 * time.Minute},
	}}
	if diff := cmp.Diff(want, config.Settings[lifecyclesettings.Lifecycle](cfg, "lifecycle").Agents); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := cfg.Modules.Disabled().Names(); len(got) != 1 || got[0] != "ray" {
		t.Errorf("the modules that are off are %v, want ray", got)
	}
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	want := asYAML(t, mustParse(t, clean))
	asJSON, _ := json.MarshalIndent(mustParse(t, clean), "", "\t")
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for form, text := range map[string]string{
		"clean":               clean,
		"CRLF":                strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":                 "\ufeff" + clean,
		"BOM, marker, CRLF":   strings.ReplaceAll("\ufeff---\n"+clean, "\n", "\r\n"),
		"UTF-16":              string(wide),
		"comments":            "# ours\n---\n" + strings.ReplaceAll(clean, "\n", "  # note\n"),
		"empty documents":     "---\n---\n" + clean + "---\n# the end\n",
		"no final newline":    strings.TrimSpace(clean),
		"an empty section":    clean + "  shuffle:\n",
		"no for false":        strings.Replace(clean, "false", "no", 1),
		"a merge key":         strings.Replace(clean, "- name: agent", "- <<: {name: agent}", 1),
		"config print":        want,
		"JSON, with tabs too": string(asJSON),
	} {
		t.Run(form, func(t *testing.T) {
			if diff := cmp.Diff(want, asYAML(t, mustParse(t, text))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestEveryBadFieldIsNamedOnce(t *testing.T) {
	_, err := parse(`apiVersion: keelson.io/v2
log: {verbosity: loud}
metrics: {bindAddress: 8080}
webhook: {bindAddress: 0}
leaderElection: {leaseDuration: 5s}
modules:
  shufle: {}
  ray: {enabled: maybe, operatorNamespaces: ray, dashboardPeers: [{}]}
  scheduler: {numa: {scoringStrategy: {type: Tidy}, kubelets: [{fullPCPUsOnly: true}]}}
  lifecycle:
    maxUnhealthy: 120%
    agents:
      - {name: a, namespace: b, selector: " ", taintAfter: 60}
      - {name: a, selector: "app in", evictAfter: 1s}
`)
	var got []string
	for line := range strings.Lines(err.Error()) {
		path, _, _ := strings.Cut(strings.TrimSpace(line), ":")
		got = append(got, strings.TrimPrefix(path, "modules."))
	}
	want := []string{
		"invalid configuration", "log.verbosity", "lifecycle.agents[0].taintAfter", "ray.enabled", "ray.operatorNamespaces", "shufle",
		"apiVersion", "kind", "leaderElection.leaseDuration", "metrics.bindAddress", "webhook.bindAddress",
		"scheduler.numa.scoringStrategy.type", "scheduler.numa.kubelets[0].threadsPerCore", "lifecycle.maxUnhealthy",
		"lifecycle.agents[0].selector", "lifecycle.agents[1].name", "lifecycle.agents[1].namespace", "lifecycle.agents[1].selector",
		"lifecycle.agents[1].evictAfter", "ray.dashboardPeers[0]",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("paths (-want +got):\n%s\n%v", diff, err)
	}
}

func TestAFileThatCannotBeReadSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n":                                "the file is empty",
		clean + "---\n" + clean:                      "line 13: a second document",
		"- a\n":                                      "expected keys",
		header + "log:\n\tformat: text\n":            "line 4",
		header + "log: {}\nlog: {}\n":                `line 4: mapping key "log" already defined`,
		header + "modules: &m {ray: *m}\n":           "contains itself",
		header + strings.Repeat("#", config.MaxSize): "limit of 1048576 bytes",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gives %v, want %q", text, err, want)
		}
	}
}

func TestTheExampleShowsEveryKeyWithItsDefault(t *testing.T) {
	t.Setenv("POD_NAMESPACE", "")
	t.Setenv("KEELSON_IMAGE", "")
	text, err := os.ReadFile("config/example.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(asYAML(t, modules().DefaultConfig()), asYAML(t, mustParse(t, string(text)))); diff != "" {
		t.Errorf("(-defaults +example):\n%s", diff)
	}
	mustParse(t, regexp.MustCompile(`(?m)^( +)# ( *(- )?[a-z][a-zA-Z]*:( |$))`).ReplaceAllString(string(text), "$1$2"))
	var walk func(reflect.Type)
	walk = func(of reflect.Type) {
		for of.Kind() == reflect.Slice || of.Kind() == reflect.Pointer {
			of = of.Elem()
		}
		if of.Kind() != reflect.Struct || !strings.HasPrefix(of.PkgPath(), "github.com/keelson-io/keelson/") {
			return
		}
		for field := range of.Fields() {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); !strings.Contains(string(text), key+":") {
				t.Errorf("the example lacks %s", key)
			}
			walk(field.Type)
		}
	}
	walk(reflect.TypeFor[config.Configuration]())
	for _, section := range modules().DefaultConfig().Modules {
		for key, value := range section.Fields() {
			if !strings.Contains(string(text), key+":") {
				t.Errorf("the example lacks %s", key)
			}
			walk(value.Type())
		}
	}
}

func TestModuleLists(t *testing.T) {
	for list, want := range map[string]string{
		"shuffle, ray": "ray shuffle", "*,-ray": "lifecycle scheduler shuffle", "-ray,*": "lifecycle scheduler shuffle", "": "",
		"ray,-ray": `module "ray" is switched both on and off`,
		"-ray":     `the list switches no module on; for all others, write "*,-ray"`,
		"nodes":    `unknown module "nodes"; the modules are lifecycle, ray, scheduler, shuffle`,
	} {
		sections := mustParse(t, clean).Modules
		err := sections.Select(list)
		got := strings.Join(sections.Enabled().Names(), " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", list, got, want)
		}
	}
}
