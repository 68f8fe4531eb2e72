package resources_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	ct "github.com/keelson-io/keelson/modules/ray/clustertest"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/resources"
	"github.com/keelson-io/keelson/modules/ray/settings"
)

func TestNothingIsPublishedUnaskedOrWithoutAuthentication(t *testing.T) {
	const oldRay = "spec: {rayVersion: 2.39.0}"
	const ownAccount = "spec: {headGroupSpec: {template: {spec: {serviceAccountName: own}}}}"
	plainHTTP := ct.PublishingConfig()
	plainHTTP.Ingress.TLSSecretName = ""
	noMTLS := ct.PublishingConfig()
	noMTLS.MTLSEnabled = false

	for name, tc := range map[string]struct {
		cfg   *settings.Config
		edits []string
		want  resources.Exposure
	}{
		"by default":           {cfg: ct.Config()},
		"when asked":           {cfg: ct.PublishingConfig(), want: resources.Exposure{Dashboard: true, Client: true}},
		"no token":             {cfg: ct.PublishingConfig(), edits: []string{oldRay}, want: resources.Exposure{Client: true}},
		"no TLS for the token": {cfg: plainHTTP, want: resources.Exposure{Client: true}},
		"no mTLS":              {cfg: noMTLS, want: resources.Exposure{Dashboard: true}},
		"KubeRay's own TLS and Ingress": {
			cfg:   ct.PublishingConfig(),
			edits: []string{"spec: {tlsOptions: {enabled: true}, headGroupSpec: {enableIngress: true}}"},
		},
		"OpenShift": {
			cfg:   ct.OpenShiftConfig(),
			edits: []string{oldRay},
			want:  resources.Exposure{Dashboard: true, Client: true, Routes: true},
		},
		"OpenShift, with the author's own account": {
			cfg:   ct.OpenShiftConfig(),
			edits: []string{oldRay, ownAccount},
			want:  resources.Exposure{Client: true},
		},
		"OpenShift, with a token": {
			cfg:   ct.OpenShiftConfig(),
			edits: []string{"spec: {authOptions: {mode: token}}"},
			want:  resources.Exposure{Dashboard: true, Client: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			stored := ct.Create(t, tc.cfg, ct.Manifest(tc.edits...))
			cluster := ct.Decode(stored)
			head := profile.Head(cluster).Pod
			ct.Expect(t, "the exposure", resources.ExposureOf(cluster, ct.ProfileOf(stored), tc.cfg), tc.want)
			ct.Expect(t, "whether the head has the proxy", len(head.Containers) > 1, tc.want.Routes)
			ct.Expect(t, "whether it has the author's account", head.ServiceAccountName == "own", slices.Contains(tc.edits, ownAccount))
		})
	}
}

func TestAProfileThatAdmissionDidNotWritePublishesNothing(t *testing.T) {
	forged := profile.Profile{Auth: profile.AuthToken, TLS: profile.TLSKeelson, Domain: "example.com"}
	cluster := ct.Decode(ct.Manifest(fmt.Sprintf("metadata: {annotations: {%s: '%s'}}", profile.Annotation, forged)))
	ct.Expect(t, "the exposure", resources.ExposureOf(cluster, forged, ct.PublishingConfig()), resources.Exposure{})
}

func TestCustomNamesAndPortsReachCertificatesBackendsAndTheProxy(t *testing.T) {
	const custom = "spec: {headGroupSpec: {headService: {metadata: {name: own}}, rayStartParams: {dashboard-port: '9265'}}}"
	cfg := ct.OpenShiftConfig()
	cluster := ct.Decode(ct.Create(t, cfg, ct.Manifest(custom)))

	backend := resources.DashboardIngress(cluster, cfg).Spec.Rules[0].HTTP.Paths[0].Backend.Service
	ct.Expect(t, "the dashboard's backend", fmt.Sprint(backend.Name, ":", backend.Port.Number), "own:9265")

	head := profile.Head(cluster).Pod
	args := fmt.Sprint(head.InitContainers[0].Args, head.Containers[1].Args)
	for _, want := range []string{
		"--host=own.ns.svc ",
		"--host=" + resources.ClientIngress(cluster, cfg).Spec.Rules[0].Host,
		"localhost:9265",
		`--openshift-sar={"resource":"pods","namespace":"ns"`,
		`--openshift-delegate-urls={"/":{"resource":"pods","namespace":"ns"`,
	} {
		if !strings.Contains(args, want) {
			t.Errorf("%q is missing from %s", want, args)
		}
	}
}

func TestDerivedNamesAreValidAndUniqueToOneCluster(t *testing.T) {
	longNamespace := strings.Repeat("s", 63)
	taken := sets.New[string]()
	for _, meta := range []metav1.ObjectMeta{
		{Name: "a-b", Namespace: "c"},
		{Name: "a", Namespace: "b-c"},
		{Name: strings.Repeat("n", 53), Namespace: longNamespace},
		{Name: strings.Repeat("n", 52) + "m", Namespace: longNamespace},
	} {
		cluster := &rayv1.RayCluster{ObjectMeta: meta}
		hostLabel, _, _ := strings.Cut(profile.PublicHost(profile.DashboardPrefix, cluster, "example.com"), ".")
		service := resources.ProxyService(cluster).Name
		binding := resources.ProxyBinding(cluster).Name
		if errs := slices.Concat(validation.IsDNS1123Label(hostLabel), validation.IsDNS1035Label(service)); len(errs) > 0 {
			t.Errorf("%s or %s is invalid: %v", hostLabel, service, errs)
		}
		if taken.HasAny(hostLabel, binding) {
			t.Errorf("%s or %s is another cluster's too", hostLabel, binding)
		}
		taken.Insert(hostLabel, binding)
	}
}
