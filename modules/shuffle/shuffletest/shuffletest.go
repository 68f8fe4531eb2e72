// Package shuffletest has the fixtures that the shuffle module's unit tests share.
package shuffletest

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/render"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

const validSpec = `
configMapName: conf
coordinator: {image: uniffle, xmxSize: 1G, configDir: /conf, hostNetwork: false, excludeNodesFilePath: /coo/exclude}
shuffleServer: {image: uniffle, xmxSize: 1G, configDir: /conf, hostNetwork: false, upgradeStrategy: {type: FullUpgrade}}
`

// Service returns the valid resource ns/demo, with YAML laid over its spec.
func Service(t testing.TB, overlay string) *v1alpha1.RemoteShuffleService {
	t.Helper()
	rss := &v1alpha1.RemoteShuffleService{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "demo", UID: "uid"}}
	for _, text := range []string{validSpec, overlay} {
		if err := yaml.UnmarshalStrict([]byte(text), &rss.Spec); err != nil {
			t.Fatal(err)
		}
	}
	return rss
}

// Render renders a service whose ConfigMap has the given server.conf.
func Render(t testing.TB, rss *v1alpha1.RemoteShuffleService, serverConf string) *render.Workloads {
	t.Helper()
	data := map[string]string{"coordinator.conf": "", "server.conf": serverConf, "log4j2.xml": ""}
	workloads, err := render.Service(rss, &corev1.ConfigMap{Data: data})
	if err != nil {
		t.Fatal(err)
	}
	return workloads
}

// Server returns an idle server of the service ns/demo that takes work. Ordinal 0 has the IP 192.0.2.1.
func Server(ordinal int, revision string) observed.Server {
	name := fmt.Sprint("rss-shuffle-server-demo-", ordinal)
	container := corev1.Container{Name: server.Container}
	workload.StopJVMFirst(&container, "pid")
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "ns",
			Name:      name,
			UID:       types.UID(name + revision),
			Labels:    map[string]string{server.Label: "true", appsv1.StatefulSetRevisionLabel: revision},
			Annotations: map[string]string{
				server.NameAnnotation:     "demo",
				server.RPCPortAnnotation:  "19997",
				server.HTTPPortAnnotation: "19996",
			},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{container}},
		Status: corev1.PodStatus{
			Phase:             corev1.PodRunning,
			PodIP:             fmt.Sprint("192.0.2.", ordinal+1),
			Conditions:        []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{{Name: server.Container, State: running}},
		},
	}
	return observed.Server{Pod: pod, Registration: observed.Registration{Active: true, TakesWork: true}, Load: &uniffle.Load{}}
}

// Expect fails the test if got differs from want.
func Expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
