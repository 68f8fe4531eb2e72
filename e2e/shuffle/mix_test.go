package shuffle_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
)

func TestNoServerGoesWhileItHoldsAnAppWhateverHappens(t *testing.T) { mixShuffleOperations(t, 1, 1000) }

// mixer does random things to one service. Most of them may rightly be refused.
type mixer struct {
	*shuffletest.Service
	r        *rand.Rand
	replicas []*daemon.Process
	apps     []string
	images   []string
	seen     map[types.UID]bool
	done     map[string]int
}

func mixShuffleOperations(t *testing.T, seed uint64, operations int) {
	c := bin.Start(t, "--replicas", "0", "--config", ConfigFile(t, QuickElection))
	x := &mixer{
		Service: shuffletest.NewService(t, c), r: rand.New(rand.NewPCG(seed, 0)), images: []string{shuffletest.FirstImage},
		replicas: []*daemon.Process{c.Daemon(t), c.Daemon(t)}, seen: map[types.UID]bool{}, done: map[string]int{},
	}
	x.Edit(`{shuffleServer: {replicas: 5, drain: {maxParallel: 2, abandonAfterSeconds: 2}}}`).Apply().Settle()

	menu := slices.Concat(
		slices.Repeat([]func() string{x.startApp, x.endApp}, 30),
		slices.Repeat([]func() string{x.evictOne, x.deleteOne}, 10),
		slices.Repeat([]func() string{x.scale, x.upgrade, x.cutOff, x.reconnect, x.reconnect}, 2),
		slices.Repeat([]func() string{x.startWideApp}, 10),
		[]func() string{x.rollBack, x.freeze, x.silenceCoordinator, x.delayVolumes, x.delayStop},
		slices.Repeat([]func() string{x.cordon, x.uncordon}, 2),
	)
	// A steady pace, rather than a wait for anything, is what lets operations overlap.
	pace := time.Tick(40 * time.Millisecond)
	for i := 1; i <= operations; i++ {
		<-pace
		x.done[menu[x.r.IntN(len(menu))]()]++
		if i%400 == 200 {
			x.killLeader()
		}
		if i%250 == 0 {
			x.letUpgradeEnd()
		}
	}
	t.Logf("%v; %d server pods came and went", x.done, len(x.seen))
	if len(x.seen) < operations/50 || x.done["app started"] < operations/20 || x.done["app held up"] == 0 {
		t.Error("too little happened for the run to prove anything")
	}
}

func (x *mixer) some(role string) *corev1.Pod {
	pods := slices.DeleteFunc(x.Cluster.Pods(x.T, x.Namespace), func(p corev1.Pod) bool { return p.Spec.Containers[0].Name != role })
	if len(pods) == 0 {
		return &corev1.Pod{}
	}
	for _, pod := range pods {
		if role == "rss-shuffle-server" {
			x.seen[pod.UID] = true
		}
	}
	return &pods[x.r.IntN(len(pods))]
}

func outcome(what string, err error) string {
	if err != nil {
		return what + " refused"
	}
	return what
}

func (x *mixer) startApp() string {
	app := fmt.Sprint("app-", x.r.Uint64())
	_, err := standin.StartApp(x.Context(), x.some("rss-coordinator"), app)
	if err == nil {
		x.apps = append(x.apps, app)
	}
	return outcome("app started", err)
}

// startWideApp registers late wherever a frozen server holds it up.
func (x *mixer) startWideApp() string {
	if !slices.ContainsFunc(x.Servers(), func(pod corev1.Pod) bool { return pod.Annotations[knobs.PodState] == knobs.Frozen }) {
		return x.startApp()
	}
	app := fmt.Sprint("app-", x.r.Uint64())
	err := standin.StartWideApp(x.Context(), x.some("rss-coordinator"), app, 2*time.Second)
	if err == nil {
		x.apps = append(x.apps, app)
	}
	return outcome("app held up", err)
}

func (x *mixer) endApp() string {
	// Keeping few apps lets drains finish.
	for first := true; len(x.apps) > 6 || first && len(x.apps) > 2; first = false {
		i := x.r.IntN(len(x.apps))
		x.End(x.Coordinator(0), x.apps[i])
		x.apps = slices.Delete(x.apps, i, i+1)
	}
	return "apps ended"
}

func (x *mixer) evictOne() string { return outcome("eviction", x.Evict(x.some("rss-shuffle-server"))) }

func (x *mixer) deleteOne() string {
	return outcome("deletion", x.Remove(x.some("rss-shuffle-server")))
}

func (x *mixer) scale() string {
	x.Edit(fmt.Sprintf(`{shuffleServer: {replicas: %d}}`, 2+x.r.IntN(6))).Apply()
	return "scaling"
}

func (x *mixer) upgrade() string {
	image := fmt.Sprint("uniffle:", x.r.IntN(1000))
	if x.r.IntN(5) == 0 {
		image = "uniffle:broken"
	} else {
		x.images = append(x.images, image)
	}
	strategy := []string{"FullUpgrade", "FullRestart", "PartitionUpgrade, partition: 1", "SpecificUpgrade, specificNames: [" + shuffletest.ServerSet + "-1]"}[x.r.IntN(4)]
	x.Edit(fmt.Sprintf(`{shuffleServer: {image: %q, upgradeStrategy: {type: %s}}}`, image, strategy)).Apply()
	return "upgrade"
}

func (x *mixer) rollBack() string {
	x.Edit(fmt.Sprintf(`{shuffleServer: {image: %q}}`, x.images[max(0, len(x.images)-2)])).Apply()
	return "rollback"
}

func (x *mixer) turnKnob(role, knob, value string) error {
	return x.Cluster.TryMerge(x.Context(), x.some(role), `{"metadata":{"annotations":{%q:%q}}}`, knob, value)
}

func (x *mixer) cutOff() string {
	return outcome("cut-off", x.turnKnob("rss-shuffle-server", knobs.PodState, knobs.Unreachable))
}

func (x *mixer) freeze() string {
	return outcome("freeze", x.turnKnob("rss-shuffle-server", knobs.PodState, knobs.Frozen))
}

func (x *mixer) silenceCoordinator() string {
	return outcome("silent coordinator", x.turnKnob("rss-coordinator", knobs.PodState, knobs.Unreachable))
}

// delayVolumes lets a coordinator read the file of a cancelled drain after the next drain has begun.
func (x *mixer) delayVolumes() string {
	return outcome("volume lag", x.turnKnob("rss-coordinator", knobs.VolumeLag, fmt.Sprint(x.r.IntN(2500), "ms")))
}

func (x *mixer) delayStop() string {
	return outcome("slow termination", x.turnKnob("rss-shuffle-server", knobs.StopLag, "3s"))
}

func (x *mixer) setUnschedulable(node string, value bool) error {
	return x.Cluster.TryMerge(x.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, `{"spec":{"unschedulable":%t}}`, value)
}

// cordon starts drains that uncordon then cancels. It leaves one node for new pods.
func (x *mixer) cordon() string {
	return outcome("cordon", x.setUnschedulable(fmt.Sprint("node-", x.r.IntN(3)), true))
}

func (x *mixer) uncordon() string {
	for i := range 3 {
		Must(x.T, x.setUnschedulable(fmt.Sprint("node-", i), false))
	}
	return "uncordon"
}

func (x *mixer) reconnect() string {
	for _, pod := range x.Cluster.Pods(x.T, x.Namespace) {
		if pod.Annotations[knobs.PodState] != "" {
			Must(x.T, client.IgnoreNotFound(x.Cluster.TryMerge(x.Context(), &pod, `{"metadata":{"annotations":{%q:null}}}`, knobs.PodState)))
		}
	}
	return "reconnection"
}

func (x *mixer) killLeader() {
	leader := LeaderOf(x.T, x.Cluster, x.replicas...)
	x.replicas[leader].Kill()
	x.replicas[leader] = x.Cluster.Daemon(x.T)
	x.done["leader kill"]++
}

// letUpgradeEnd takes away every good reason to wait, and keeps the strategy.
func (x *mixer) letUpgradeEnd() {
	x.reconnect()
	x.uncordon()
	for _, app := range x.apps {
		x.End(x.Coordinator(0), app)
	}
	x.apps = nil
	x.Edit(fmt.Sprintf(`{shuffleServer: {image: %q}}`, x.images[len(x.images)-1])).Apply()
	strategy := x.RSS().Spec.ShuffleServer.UpgradeStrategy.Type
	Eventually(x.T, func() error {
		// A broken server that the strategy leaves out is the user's to delete.
		for _, pod := range x.Servers() {
			leftOut := strategy == v1alpha1.PartitionUpgrade && pod.Name == shuffletest.ServerSet+"-0" || strategy == v1alpha1.SpecificUpgrade && pod.Name != shuffletest.ServerSet+"-1"
			if leftOut && pod.Spec.Containers[0].Image == "uniffle:broken" {
				_ = x.Remove(&pod)
			}
		}
		return x.AtRest()
	})
	Must(x.T, Want("lost data", fmt.Sprint(x.LostData()), "[]"))
}
