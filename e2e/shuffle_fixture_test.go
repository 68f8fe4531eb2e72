package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

const (
	serverSet   = "rss-shuffle-server-demo"
	firstImage  = "uniffle:0.10.0"
	secondImage = "uniffle:0.10.1"
)

// service is the RemoteShuffleService of deploy/examples, in a namespace of its own.
type service struct {
	*testing.T
	c         *Cluster
	namespace string
	// manifests are the ConfigMap and the resource, as a user would keep them in Git.
	manifests []*unstructured.Unstructured
}

func newService(t *testing.T, c *Cluster) *service {
	s := &service{T: t, c: c, namespace: c.Namespace(t)}
	s.manifests = Example(t, "shuffle.yaml", s.namespace)
	Must(t, standin.Hasten(s.manifests))
	return s
}

func (s *service) lostData() []string {
	return slices.DeleteFunc(s.c.Events(s.T, "default", knobs.DataLost), func(m string) bool { return !strings.HasPrefix(m, s.namespace+"/") })
}

// edit lays YAML over the resource's spec in the manifests.
func (s *service) edit(spec string) *service {
	s.Helper()
	patch, err := yaml.YAMLToJSON([]byte("spec: " + spec))
	Must(s.T, err)
	before, err := s.manifests[1].MarshalJSON()
	Must(s.T, err)
	after, err := jsonpatch.MergePatch(before, patch)
	Must(s.T, errors.Join(err, s.manifests[1].UnmarshalJSON(after)))
	return s
}

func (s *service) editFile(key string, change func(string) string) {
	text, _, _ := unstructured.NestedString(s.manifests[0].Object, "data", key)
	Must(s.T, unstructured.SetNestedField(s.manifests[0].Object, change(text), "data", key))
}

func (s *service) apply() *service {
	s.Helper()
	for _, obj := range s.manifests {
		Eventually(s.T, func() error { return manifest.Apply(s.Context(), s.c, obj) })
	}
	return s
}

func (s *service) rss() *v1alpha1.RemoteShuffleService {
	s.Helper()
	return Read[v1alpha1.RemoteShuffleService](s.T, s.c, s.namespace, "demo")
}

// condition is nil if the current generation has the condition with that reason.
func (s *service) condition(kind, reason string) error {
	rss := s.rss()
	c := meta.FindStatusCondition(rss.Status.Conditions, kind)
	if c == nil || c.ObservedGeneration != rss.Generation || c.Reason != reason {
		return fmt.Errorf("condition %s is %+v, want %s; drains: %+v", kind, c, reason, rss.Status.Drains)
	}
	return nil
}

func (s *service) awaitCondition(kind, reason string) {
	s.Helper()
	Eventually(s.T, func() error { return s.condition(kind, reason) })
}

func (s *service) atRest() error {
	return errors.Join(s.condition("Ready", "Ready"), s.condition("ServersSynced", "ServersSynced"),
		Want("the phase", s.rss().Status.Phase, v1alpha1.Running), Want("drains", len(s.rss().Status.Drains), 0))
}

func (s *service) settle() *service {
	s.Helper()
	Eventually(s.T, s.atRest)
	return s
}

func (s *service) server(ordinal int) *corev1.Pod {
	s.Helper()
	return Read[corev1.Pod](s.T, s.c, s.namespace, fmt.Sprint(serverSet, "-", ordinal))
}

func (s *service) servers() []corev1.Pod {
	return s.c.Pods(s.T, s.namespace, client.MatchingLabels{"app": serverSet})
}

func (s *service) coordinator(index int) *corev1.Pod {
	s.Helper()
	var pods []corev1.Pod
	Eventually(s.T, func() error {
		pods = s.c.Pods(s.T, s.namespace, client.MatchingLabels{"app": fmt.Sprint("rss-coordinator-demo-", index)}, client.MatchingFields{"status.phase": "Running"})
		return Want("running pods of the coordinator", len(pods), 1)
	})
	return &pods[0]
}

// images lists the tags of the servers' images, in order of name.
func (s *service) images() string {
	var tags []string
	for _, pod := range s.servers() {
		tags = append(tags, strings.TrimPrefix(pod.Spec.Containers[0].Image, "uniffle:"))
	}
	return strings.Join(tags, " ")
}

func (s *service) awaitImages(want string) {
	s.Helper()
	Eventually(s.T, func() error { return Want("the images", s.images(), want) })
}

func (s *service) uids() string {
	var uids []types.UID
	for _, pod := range s.c.Pods(s.T, s.namespace) {
		uids = append(uids, pod.UID)
	}
	return fmt.Sprint(uids)
}

func (s *service) hold(ordinal int, app string) *corev1.Pod {
	s.Helper()
	pod := s.server(ordinal)
	_, err := standin.StartApp(s.Context(), pod, app)
	Must(s.T, err)
	return pod
}

func (s *service) end(via *corev1.Pod, app string) { Must(s.T, standin.EndApp(s.Context(), via, app)) }

// evict does not retry, unlike client-go.
func (s *service) evict(pod *corev1.Pod, dryRun ...string) error {
	return s.c.Kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		}).Do(s.Context()).Error()
}

func (s *service) remove(pod *corev1.Pod) error {
	return s.c.Delete(s.Context(), pod, client.Preconditions{UID: &pod.UID})
}

// awaitRetryLater repeats a request until it gets a 429 that says why.
func (s *service) awaitRetryLater(request func() error, why string) {
	s.Helper()
	Eventually(s.T, func() error {
		err := request()
		if !apierrors.IsTooManyRequests(err) {
			s.Fatalf("got %v, want a 429", err)
		}
		return contains(err.Error(), why)
	})
}

// awaitDrains waits for status to list exactly these drains, as "ordinal:step".
func (s *service) awaitDrains(want ...string) {
	s.Helper()
	Eventually(s.T, func() error {
		var got []string
		for _, d := range s.rss().Status.Drains {
			got = append(got, strings.TrimPrefix(d.Pod, serverSet+"-")+":"+string(d.Step))
		}
		return Want("the drains", fmt.Sprint(got), fmt.Sprint(want))
	})
}

// awaitDrainMessage waits for some drain to say this.
func (s *service) awaitDrainMessage(text string) {
	s.Helper()
	Eventually(s.T, func() error { return contains(fmt.Sprint(s.rss().Status.Drains), text) })
}

// awaitReason waits for status.reason to say all of parts.
func (s *service) awaitReason(parts ...string) {
	s.Helper()
	Eventually(s.T, func() error { return contains(s.rss().Status.Reason, parts...) })
}

// set adds a line to one of the properties files.
func (s *service) set(file, line string) *service {
	s.editFile(file, func(text string) string { return text + line + "\n" })
	return s
}

func (s *service) setState(pod *corev1.Pod, state string) {
	s.Helper()
	s.c.Annotate(s.T, pod, knobs.PodState, state)
}

func (s *service) exclusions() *corev1.ConfigMap {
	return Read[corev1.ConfigMap](s.T, s.c, s.namespace, "rss-coordinator-demo")
}

// awaitExcluded waits for the file to hold exactly these lines, comments and padding aside.
func (s *service) awaitExcluded(want ...string) {
	s.Helper()
	slices.Sort(want)
	Eventually(s.T, func() error {
		lines := slices.DeleteFunc(strings.Split(s.exclusions().Data["exclude_nodes"], "\n"), func(l string) bool {
			return l == "" || l[0] == '#' || strings.HasPrefix(l, "keelson-padding-")
		})
		slices.Sort(lines)
		return Want("the exclusion file", fmt.Sprint(lines), fmt.Sprint(want))
	})
}

func serverID(pod *corev1.Pod) string { return pod.Status.PodIP + "-19997-17000" }

// sawEverything returns once keelson has reconciled all that happened before the call.
func (s *service) sawEverything() {
	s.Helper()
	for range 2 {
		generation := s.rss().Generation
		s.c.Merge(s.T, s.rss(), `{"spec":{"coordinator":{"parameters":{"nudge":"%d"}}}}`, generation)
		Eventually(s.T, func() error { return Want("observedGeneration", s.rss().Status.ObservedGeneration, generation+1) })
	}
}

func runServiceCases(t *testing.T, c *Cluster, cases map[string]func(*service)) {
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newService(t, c)
			run(s)
			Must(t, Want("lost data", fmt.Sprint(s.lostData()), "[]"))
		})
	}
}
