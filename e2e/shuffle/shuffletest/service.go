// Package shuffletest drives a RemoteShuffleService in a sandbox, for the tests of any area.
package shuffletest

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
	"github.com/keelson-io/keelson/modules/platform/lenient"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

// These are the StatefulSet and the image of the example, and a later image to upgrade to.
const (
	ServerSet   = "rss-shuffle-server-demo"
	FirstImage  = "uniffle:0.10.0"
	SecondImage = "uniffle:0.10.1"
)

// Service is the RemoteShuffleService of deploy/examples, in a namespace of its own.
type Service struct {
	*testing.T
	Cluster   *Cluster
	Namespace string
	// Manifests are the ConfigMap and the resource, as a user would keep them in Git.
	Manifests []*unstructured.Unstructured
}

// NewService prepares the manifests, with Uniffle's periods cut short. Apply creates the objects.
func NewService(t *testing.T, c *Cluster) *Service {
	s := &Service{T: t, Cluster: c, Namespace: c.Namespace(t)}
	s.Manifests = Example(t, "shuffle.yaml", s.Namespace)
	Must(t, standin.Hasten(s.Manifests))
	return s
}

// In returns the same service for use in a subtest.
func (s *Service) In(t *testing.T) *Service {
	return &Service{T: t, Cluster: s.Cluster, Namespace: s.Namespace, Manifests: s.Manifests}
}

// LostData returns the sandbox's report of each server of this service that stopped while it held an app's data.
func (s *Service) LostData() []string {
	return slices.DeleteFunc(s.Cluster.Events(s.T, "default", knobs.DataLost), func(m string) bool { return !strings.HasPrefix(m, s.Namespace+"/") })
}

// Edit lays YAML over the resource's spec in the manifests.
func (s *Service) Edit(spec string) *Service {
	s.Helper()
	patch, err := yaml.YAMLToJSON([]byte("spec: " + spec))
	Must(s.T, err)
	before, err := s.Manifests[1].MarshalJSON()
	Must(s.T, err)
	after, err := jsonpatch.MergePatch(before, patch)
	Must(s.T, errors.Join(err, s.Manifests[1].UnmarshalJSON(after)))
	return s
}

// EditFile changes one file of the ConfigMap in the manifests.
func (s *Service) EditFile(key string, change func(string) string) {
	text, _, _ := unstructured.NestedString(s.Manifests[0].Object, "data", key)
	Must(s.T, unstructured.SetNestedField(s.Manifests[0].Object, change(text), "data", key))
}

// Apply sends the manifests to the cluster.
func (s *Service) Apply() *Service {
	s.Helper()
	for _, obj := range s.Manifests {
		Eventually(s.T, func() error { return manifest.Apply(s.Context(), s.Cluster, obj) })
	}
	return s
}

// RSS reads the RemoteShuffleService, without any fields that cannot be decoded.
func (s *Service) RSS() *v1alpha1.RemoteShuffleService {
	s.Helper()
	rss := &v1alpha1.RemoteShuffleService{}
	Eventually(s.T, func() error {
		return lenient.Client(s.Cluster).Get(s.Context(), client.ObjectKey{Namespace: s.Namespace, Name: "demo"}, rss)
	})
	return rss
}

// Ref names the RemoteShuffleService for a request that must work even if the resource cannot be decoded.
func (s *Service) Ref() *unstructured.Unstructured {
	ref := &unstructured.Unstructured{}
	ref.SetGroupVersionKind(v1alpha1.GroupVersionKind())
	ref.SetNamespace(s.Namespace)
	ref.SetName("demo")
	return ref
}

// Condition is nil if the current generation has the condition with that reason.
func (s *Service) Condition(kind, reason string) error {
	rss := s.RSS()
	c := meta.FindStatusCondition(rss.Status.Conditions, kind)
	if c == nil || c.ObservedGeneration != rss.Generation || c.Reason != reason {
		return fmt.Errorf("condition %s is %+v, want %s; drains: %+v", kind, c, reason, rss.Status.Drains)
	}
	return nil
}

// AwaitCondition waits until Condition passes.
func (s *Service) AwaitCondition(kind, reason string) {
	s.Helper()
	Eventually(s.T, func() error { return s.Condition(kind, reason) })
}

// AtRest is nil if the service is ready, and no drain or rollout is under way.
func (s *Service) AtRest() error {
	return errors.Join(s.Condition("Ready", "Ready"), s.Condition("ServersSynced", "ServersSynced"),
		Want("the phase", s.RSS().Status.Phase, v1alpha1.Running), Want("drains", len(s.RSS().Status.Drains), 0))
}

// Settle waits until AtRest passes.
func (s *Service) Settle() *Service {
	s.Helper()
	Eventually(s.T, s.AtRest)
	return s
}

// Server waits for a server's pod to exist, and returns it.
func (s *Service) Server(ordinal int) *corev1.Pod {
	s.Helper()
	return Read[corev1.Pod](s.T, s.Cluster, s.Namespace, fmt.Sprint(ServerSet, "-", ordinal))
}

// Servers lists the servers' pods.
func (s *Service) Servers() []corev1.Pod {
	return s.Cluster.Pods(s.T, s.Namespace, client.MatchingLabels{"app": ServerSet})
}

// Coordinator waits for a coordinator to have exactly one running pod, and returns it.
func (s *Service) Coordinator(index int) *corev1.Pod {
	s.Helper()
	var pods []corev1.Pod
	Eventually(s.T, func() error {
		pods = s.Cluster.Pods(s.T, s.Namespace, client.MatchingLabels{"app": fmt.Sprint("rss-coordinator-demo-", index)}, client.MatchingFields{"status.phase": "Running"})
		return Want("running pods of the coordinator", len(pods), 1)
	})
	return &pods[0]
}

// Images lists the tags of the servers' images, in order of name.
func (s *Service) Images() string {
	var tags []string
	for _, pod := range s.Servers() {
		tags = append(tags, strings.TrimPrefix(pod.Spec.Containers[0].Image, "uniffle:"))
	}
	return strings.Join(tags, " ")
}

// AwaitImages waits until Images returns want.
func (s *Service) AwaitImages(want string) {
	s.Helper()
	Eventually(s.T, func() error { return Want("the images", s.Images(), want) })
}

// UIDs lists the UIDs of all the service's pods, so that a test can tell whether any was replaced.
func (s *Service) UIDs() string {
	var uids []types.UID
	for _, pod := range s.Cluster.Pods(s.T, s.Namespace) {
		uids = append(uids, pod.UID)
	}
	return fmt.Sprint(uids)
}

// Hold starts an app that keeps data on one server, and returns that server's pod.
func (s *Service) Hold(ordinal int, app string) *corev1.Pod {
	s.Helper()
	pod := s.Server(ordinal)
	_, err := standin.StartApp(s.Context(), pod, app)
	Must(s.T, err)
	return pod
}

// End ends an app, through any pod of the service.
func (s *Service) End(via *corev1.Pod, app string) { Must(s.T, standin.EndApp(s.Context(), via, app)) }

// Evict does not retry, unlike client-go.
func (s *Service) Evict(pod *corev1.Pod, dryRun ...string) error {
	return s.Cluster.Kube.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		}).Do(s.Context()).Error()
}

// Remove deletes the pod, unless it has been replaced.
func (s *Service) Remove(pod *corev1.Pod) error {
	return s.Cluster.Delete(s.Context(), pod, client.Preconditions{UID: &pod.UID})
}

// AwaitRetryLater repeats a request until it gets a 429 that says why.
func (s *Service) AwaitRetryLater(request func() error, why string) {
	s.Helper()
	Eventually(s.T, func() error {
		err := request()
		if !apierrors.IsTooManyRequests(err) {
			s.Fatalf("got %v, want a 429", err)
		}
		return Contains(err.Error(), why)
	})
}

// AwaitDrains waits for status to list exactly these drains, as "ordinal:step".
func (s *Service) AwaitDrains(want ...string) {
	s.Helper()
	Eventually(s.T, func() error {
		var got []string
		for _, d := range s.RSS().Status.Drains {
			got = append(got, strings.TrimPrefix(d.Pod, ServerSet+"-")+":"+string(d.Step))
		}
		return Want("the drains", fmt.Sprint(got), fmt.Sprint(want))
	})
}

// AwaitDrainMessage waits for some drain to say this.
func (s *Service) AwaitDrainMessage(text string) {
	s.Helper()
	Eventually(s.T, func() error { return Contains(fmt.Sprint(s.RSS().Status.Drains), text) })
}

// AwaitReason waits for status.reason to say all of parts.
func (s *Service) AwaitReason(parts ...string) {
	s.Helper()
	Eventually(s.T, func() error { return Contains(s.RSS().Status.Reason, parts...) })
}

// Set adds a line to one of the properties files.
func (s *Service) Set(file, line string) *Service {
	s.EditFile(file, func(text string) string { return text + line + "\n" })
	return s
}

// SetState tells the sandbox to put the pod in one of the states of knobs.PodState.
func (s *Service) SetState(pod *corev1.Pod, state string) {
	s.Helper()
	s.Cluster.Annotate(s.T, pod, knobs.PodState, state)
}

// Exclusions reads the ConfigMap that holds the coordinators' exclusion file.
func (s *Service) Exclusions() *corev1.ConfigMap {
	return Read[corev1.ConfigMap](s.T, s.Cluster, s.Namespace, "rss-coordinator-demo")
}

// AwaitExcluded waits for the file to hold exactly these lines, comments and padding aside.
func (s *Service) AwaitExcluded(want ...string) {
	s.Helper()
	slices.Sort(want)
	Eventually(s.T, func() error {
		lines := slices.DeleteFunc(strings.Split(s.Exclusions().Data["exclude_nodes"], "\n"), func(l string) bool {
			return l == "" || l[0] == '#' || strings.HasPrefix(l, "keelson-padding-")
		})
		slices.Sort(lines)
		return Want("the exclusion file", fmt.Sprint(lines), fmt.Sprint(want))
	})
}

// ServerID is the name by which Uniffle knows a server.
func ServerID(pod *corev1.Pod) string { return pod.Status.PodIP + "-19997-17000" }

// SawEverything returns once keelson has reconciled all that happened before the call.
func (s *Service) SawEverything() {
	s.Helper()
	for range 2 {
		generation := s.RSS().Generation
		s.Cluster.Merge(s.T, s.Ref(), `{"spec":{"coordinator":{"parameters":{"nudge":"%d"}}}}`, generation)
		Eventually(s.T, func() error { return Want("observedGeneration", s.RSS().Status.ObservedGeneration, generation+1) })
	}
}

// RunCases runs the cases in parallel, each with a new Service, and fails any that loses data.
func RunCases(t *testing.T, c *Cluster, cases map[string]func(*Service)) {
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := NewService(t, c)
			run(s)
			Must(t, Want("lost data", fmt.Sprint(s.LostData()), "[]"))
		})
	}
}

// KeepsRefusing repeats an eviction until it is refused for the given reason, and fails if it goes through first.
func (s *Service) KeepsRefusing(pod *corev1.Pod, why string) {
	s.Helper()
	s.AwaitRetryLater(func() error { return s.Evict(pod) }, why)
}

// StartOn waits until a coordinator assigns an app to the pod.
func (s *Service) StartOn(pod, coordinator *corev1.Pod, app string) {
	s.Helper()
	Eventually(s.T, func() error {
		s.End(coordinator, app)
		got, err := standin.StartApp(s.Context(), coordinator, app)
		return errors.Join(err, Want("the server with the app", got, pod.Name))
	})
}

// AwaitKnobs waits until the pod's stand-in for Uniffle has seen its latest annotations.
func (s *Service) AwaitKnobs(pod *corev1.Pod) {
	s.Helper()
	Eventually(s.T, func() error { return standin.CheckKnobs(s.Context(), pod) })
}

// Upgraded is an argument for Service.Edit that moves the servers to SecondImage.
const Upgraded = `{shuffleServer: {image: "` + SecondImage + `"}}`

// MountedConfig returns a file of the configuration that the pod mounts.
func (s *Service) MountedConfig(pod *corev1.Pod, key string) string {
	i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == "configuration" })
	return Read[corev1.ConfigMap](s.T, s.Cluster, s.Namespace, pod.Spec.Volumes[i].ConfigMap.Name).Data[key]
}

// Recycle evicts a server, and waits for its successor.
func (s *Service) Recycle(ordinal int) {
	s.Helper()
	pod := s.Server(ordinal)
	Eventually(s.T, func() error { return s.Evict(pod) })
	Eventually(s.T, Gone(s.T, s.Cluster, pod))
	s.Server(ordinal)
}
