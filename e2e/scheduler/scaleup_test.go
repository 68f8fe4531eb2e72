package scheduler_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/scheduler/schedulertest"
	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/scaleup"
)

// The test plays the autoscaler. e2e/neighbours runs real ones.
func TestAFragmentedPodAsksForANodeOnce(t *testing.T) {
	t.Parallel()
	c := bin.Start(t, "--nodes", "1", "--replicas", "0", "--report-lag", "0s")
	schedulertest.AllowScaleUp(t, c)
	config := ConfigFile(t, "modules: {scheduler: {scaleUp: {enabled: true, after: 0s, maxPlaceholders: 1}}}")
	keelson := c.Daemon(t, "--config", config)
	restart := func(args ...string) {
		Must(t, keelson.Stop())
		keelson = c.Daemon(t, args...)
	}
	create := func(name, cpus string) *corev1.Pod { return CreatePod(t, c, "default", shapes.Pod(name, cpus)) }
	placeholders := func() []corev1.Pod { return c.Pods(t, "keelson-system", client.HasLabels{scaleup.PlaceholderLabel}) }
	awaitPlaceholders := func(t *testing.T, want ...*corev1.Pod) {
		t.Helper()
		Eventually(t, func() (err error) {
			all := placeholders()
			for i := range min(len(all), len(want)) {
				err = errors.Join(err, Contains(WhyPending(&all[i]), "default/"+want[i].Name+","))
			}
			return errors.Join(err, Want("the placeholders", len(all), len(want)))
		})
	}
	addNode := func(name string) {
		Must(t, c.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{knobs.Adopt: "yes"}}}))
	}
	AwaitPhase(t, c, create("a", "9"), corev1.PodRunning)
	AwaitPhase(t, c, create("b", "9"), corev1.PodRunning)

	Step(t, "a pod that no empty node would admit is told so, and asks for none", func(t *testing.T) {
		huge := create("huge", "16")
		AwaitUnschedulable(t, c, huge, "does not fit the NUMA zones of any node")
		Eventually(t, func() error {
			return Want("the metric", c.Scrape(t, keelson).Sum("keelson_scheduler_oversized_pods"), 1)
		})
		Must(t, c.Delete(t.Context(), huge))
	})
	first := create("first", "10")
	var second *corev1.Pod
	Step(t, "the limit holds, and a new leader keeps the request", func(t *testing.T) {
		awaitPlaceholders(t, first)
		placeholder := placeholders()[0]
		// Three of 10 CPUs would share a node whose zones hold two.
		Must(t, Want("its CPUs", placeholder.Spec.Containers[0].Resources.Requests.Cpu().String(), "10001m"))
		Must(t, Want("its owners", len(placeholder.OwnerReferences), 1))
		c.AwaitEvent(t, "default", "NodeRequested", "Placeholder")
		second = create("second", "11")
		AwaitUnschedulable(t, c, second, "cannot align")
		restart("--config", config)
		AwaitPhase(t, c, create("shows-that-it-leads", "100m"), corev1.PodRunning)
		Must(t, Want("the placeholder", placeholders()[0].UID, placeholder.UID))
	})
	Step(t, "a deleted pod takes its placeholder with it", func(t *testing.T) {
		Must(t, c.Delete(t.Context(), first))
		awaitPlaceholders(t, second)
	})
	Step(t, "a request ends for good if other pods take the new node", func(t *testing.T) {
		for _, name := range []string{"c", "d"} {
			squatter := shapes.Pod(name, "9")
			squatter.Spec.NodeName = "taken"
			CreatePod(t, c, "default", squatter)
		}
		addNode("taken")
		c.AwaitEvent(t, "default", "NodeRequestEnded", "other pods have taken the new nodes")
		third := create("third", "10")
		awaitPlaceholders(t, third)
		addNode("free")
		AwaitPhase(t, c, third, corev1.PodRunning)
		AwaitPhase(t, c, second, corev1.PodRunning)
		awaitPlaceholders(t)
	})
	Step(t, "nothing is left once the feature is off", func(t *testing.T) {
		awaitPlaceholders(t, create("fourth", "10"))
		out, _ := c.Run(t, "uninstall", "--dry-run", "--force")
		Must(t, Contains(out, "delete placeholder Pod keelson-system/"+placeholders()[0].Name))
		Eventually(t, func() error {
			requests := strings.Join(c.Events(t, "default", "NodeRequested"), "\n")
			return Want(fmt.Sprint("the requests in\n", requests), strings.Count(requests, "Placeholder"), 4)
		})
		restart()
		awaitPlaceholders(t)
	})
}
