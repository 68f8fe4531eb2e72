package informers

import (
	"context"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/yaml"
)

func podOf(t *testing.T, text string) *corev1.Pod {
	pod := &corev1.Pod{}
	if err := yaml.UnmarshalStrict([]byte(text), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestTrimmingKeepsWhatPlacementAndModulesRead(t *testing.T) {
	const whole = `
metadata: {labels: {app: a}, annotations: {qos: b, kubectl.kubernetes.io/last-applied-configuration: c}}
spec:
  nodeName: node
  priority: 1
  affinity: {podAntiAffinity: {}}
  volumes: [{name: a, emptyDir: {}}, {name: b, persistentVolumeClaim: {claimName: b}}, {name: c, ephemeral: {}}, {name: d, iscsi: {}}]
  initContainers: [{name: sidecar, restartPolicy: Always, command: [sh], resources: {limits: {cpu: 1}}}]
  containers:
  - {name: app, image: i, env: [{name: A}], volumeMounts: [{name: a}, {name: b, bindMountOptions: [noexec]}],
     ports: [{hostPort: 80}], resources: {requests: {cpu: 2}, claims: [{name: gpu}]}}
status:
  conditions: [{type: Initialized}, {type: Ready}]
  containerStatuses: [{name: app, imageID: x, allocatedResources: {cpu: 3}, resources: {requests: {cpu: 4}}}]`
	const trimmed = `
metadata: {labels: {app: a}, annotations: {qos: b}}
spec:
  nodeName: node
  priority: 1
  affinity: {podAntiAffinity: {}}
  volumes: [{name: b, persistentVolumeClaim: {claimName: b}}, {name: c, ephemeral: {}}, {name: d, iscsi: {}}]
  initContainers: [{name: sidecar, restartPolicy: Always, resources: {limits: {cpu: 1}}}]
  containers: [{name: app, ports: [{hostPort: 80}], resources: {requests: {cpu: 2}, claims: [{name: gpu}]}}]
status:
  conditions: [{type: Ready}]
  containerStatuses: [{name: app, allocatedResources: {cpu: 3}, resources: {requests: {cpu: 4}}}]`
	const pending = `
metadata: {labels: {app: a}, annotations: {qos: b}}
spec:
  priority: 1
  affinity: {podAntiAffinity: {}}
  volumes: [{name: b, persistentVolumeClaim: {claimName: b}}, {name: c, ephemeral: {}}, {name: d, iscsi: {}}]
  initContainers: [{name: sidecar, restartPolicy: Always, resources: {limits: {cpu: 1}}}]
  containers:
  - {name: app, image: i, volumeMounts: [{bindMountOptions: [noexec]}],
     ports: [{hostPort: 80}], resources: {requests: {cpu: 2}, claims: [{name: gpu}]}}
status:
  conditions: [{type: Ready}]
  containerStatuses: [{name: app, imageID: x, allocatedResources: {cpu: 3}, resources: {requests: {cpu: 4}}}]`
	for name, tc := range map[string]struct {
		edit func(*corev1.Pod)
		want string
	}{
		"a bound pod":               {func(*corev1.Pod) {}, trimmed},
		"a pod that awaits a node":  {func(pod *corev1.Pod) { pod.Spec.NodeName = "" }, pending},
		"a pod that a module needs": {func(pod *corev1.Pod) { pod.Name = "needed" }, whole},
	} {
		got, want := podOf(t, whole), podOf(t, tc.want)
		tc.edit(got)
		tc.edit(want)
		(&PodTrimmer{whole: []func(*corev1.Pod) bool{func(pod *corev1.Pod) bool { return pod.Name == "needed" }}}).Trim(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOnlyEqualPartsAreShared(t *testing.T) {
	var trimmer PodTrimmer
	containers := map[*corev1.Container]bool{}
	for i, amount := range []string{"1", "1m", "1k", "1Ki", "10", "100m", "1.5", "0", "1e30", "1", "1m"} {
		text := fmt.Sprintf(`
metadata: {name: pod-%[1]d, labels: {size: "%[2]s"}}
spec: {nodeName: node-%[1]d, hostname: host-%[1]d, volumes: [{name: v%[1]d}], containers: [{resources: {requests: {cpu: "%[2]s"}}}]}
status: {podIP: 192.0.2.%[1]d, containerStatuses: [{allocatedResources: {cpu: "%[2]s"}}]}`, i, amount)
		pod := podOf(t, text)
		trimmer.Trim(pod)
		trimmer.Trim(pod)
		if diff := cmp.Diff(podOf(t, text), pod); diff != "" {
			t.Errorf("%s (-want +got):\n%s", amount, diff)
		}
		containers[&pod.Spec.Containers[0]] = true
	}
	if len(containers) != 9 {
		t.Errorf("the pods have %d containers between them, want one for each of 9 amounts", len(containers))
	}
}

func TestAListThatExpiresIsNeverTakenForComplete(t *testing.T) {
	source := (&PodTrimmer{}).paged(&toolscache.ListWatch{ListWithContextFunc: func(_ context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		if opts.Continue != "" {
			return nil, apierrors.NewResourceExpired("too old")
		}
		return &corev1.PodList{ListMeta: metav1.ListMeta{Continue: "more"}, Items: make([]corev1.Pod, opts.Limit)}, nil
	}})
	if _, _, err := pager.New(toolscache.ToListerWatcherWithContext(source).ListWithContext).List(t.Context(), metav1.ListOptions{}); err == nil {
		t.Error("the first page counts as the whole list")
	}
}
