package lifecycle_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/keelson-io/keelson/e2e/lifecycle/lifecycletest"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/modules/nodes"
)

func TestTheRegistryWatchesAsTheAPIServerDoes(t *testing.T) {
	c := bin.Start(t, "--nodes", "0", "--replicas", "0")
	ctx, api, cache := t.Context(), c.Kube.CoreV1().Nodes(), nodes.NewCache()
	source := cache.Tap(toolscache.NewListWatchFromClient(c.Kube.CoreV1().RESTClient(), "nodes", "", fields.Everything()))
	go toolscache.NewReflector(source, &corev1.Node{}, toolscache.NewStore(toolscache.MetaNamespaceKeyFunc), 0).RunWithContext(ctx)
	registry := nodes.NewRegistry(cache, api)
	list, err := registry.List(ctx, metav1.ListOptions{})
	Must(t, err)

	open := func(from func(metav1.ListOptions) (watch.Interface, error), opts metav1.ListOptions) <-chan []string {
		opts.ResourceVersion = list.ResourceVersion
		w, err := from(opts)
		Must(t, err)
		done := make(chan []string, 1)
		go func() {
			defer w.Stop()
			var events []string
			for event := range w.ResultChan() {
				node := event.Object.(*corev1.Node)
				if node.Labels["last"] != "" {
					break
				}
				events = append(events, fmt.Sprint(event.Type, node.Name, node.UID, node.ResourceVersion, node.Labels, node.Spec.Unschedulable, node.Status.Phase))
			}
			done <- events
		}()
		return done
	}
	ours := func(opts metav1.ListOptions) (watch.Interface, error) { return registry.Watch(ctx, opts) }
	theirs := func(opts metav1.ListOptions) (watch.Interface, error) { return api.Watch(ctx, opts) }
	selections := []metav1.ListOptions{
		{}, {LabelSelector: "pool=a"}, {LabelSelector: "pool!=b"}, {FieldSelector: "spec.unschedulable=false"},
		{FieldSelector: "metadata.name=n0"}, {LabelSelector: "pool in (a,c)", FieldSelector: "spec.unschedulable!=true,metadata.name!=n1"},
	}
	var want, live []<-chan []string
	for _, opts := range selections {
		want, live = append(want, open(theirs, opts)), append(live, open(ours, opts))
	}

	r, stored := rand.New(rand.NewPCG(5, 6)), map[string]*corev1.Node{}
	for range 600 {
		name, pool := fmt.Sprint("n", r.IntN(5)), map[string]string{"pool": string(rune('a' + r.IntN(3)))}
		switch node := stored[name]; {
		case node == nil:
			stored[name], err = registry.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: pool}}, metav1.CreateOptions{})
		case r.IntN(6) == 0:
			stored[name], err = nil, registry.Delete(ctx, name, metav1.DeleteOptions{})
		case r.IntN(4) == 0:
			node.Status.Phase = corev1.NodePhase(pool["pool"])
			stored[name], err = registry.UpdateStatus(ctx, node, metav1.UpdateOptions{})
		default:
			node.Labels, node.Spec.Unschedulable = pool, r.IntN(2) == 0
			stored[name], err = registry.Update(ctx, node, metav1.UpdateOptions{})
		}
		Must(t, err)
	}
	Must(t, api.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	Must(t, c.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n0", Labels: map[string]string{"pool": "a", "last": "true"}}}))

	for i, opts := range selections {
		events := <-want[i]
		Must(t, errors.Join(Want("whether there were many events", len(events) > 50, true),
			Want("the difference of a live watch", cmp.Diff(events, <-live[i]), ""), Want("the difference of a resumed one", cmp.Diff(events, <-open(ours, opts)), "")))
	}
}

func TestLifecycleShowsInTheNodesCommand(t *testing.T) {
	runPoolCases(t, map[string]func(*lifecycletest.Pool){"each verb": func(p *lifecycletest.Pool) {
		p.Configure("", "name: agent, selector: app=agent, taintAfter: 500ms, evictAfter: 1h").Grow(3).Start()
		p.BreakAgent(0)
		p.AwaitTaints(0, lifecycletest.ReclaimedTaint)
		p.AwaitPassAfter(time.Now())
		file := func(body string) string {
			path := filepath.Join(p.TempDir(), "node.yaml")
			Must(p.T, os.WriteFile(path, []byte("\ufeff---\r\n# by hand\r\napiVersion: v1\r\nkind: Node\r\nmetadata: {name: own}\r\n"+body), 0o600))
			return path
		}
		address := file("status: {addresses: [{type: InternalIP, address: 192.0.2.7}]}")
		for _, step := range []struct {
			command string
			fails   bool
			says    []string
		}{
			{"list", false, []string{"Unhealthy", "node.kubernetes.io/unschedulable:NoSchedule:reclaimed_cores", "eviction in 59m", "Healthy"}},
			{"get -o json " + p.NodeName(1), false, []string{`"kind": "Node"`}},
			{"list --field-selector spec.podCIDR=x", true, []string{`"spec.podCIDR" is not supported`}},
			{"watch -l =", true, []string{"label selector"}},
			{"create --dry-run -f " + address, false, []string{"node/own created (dry run)"}},
			{"get own", true, []string{"not found"}},
			{"create --dry-run -f " + file("spec: {podCIDRs: [nonsense]}"), true, []string{"spec.podCIDRs[0]"}},
			{"create -f " + file("sepc: {}"), true, []string{"sepc"}},
			{"create -f " + address, false, []string{"node/own created"}},
			{"update -f " + file("spec: {unschedulable: true}"), false, []string{"node/own updated"}},
			{"list --field-selector spec.unschedulable=true", false, []string{"own", "SchedulingDisabled"}},
			{"locate own", false, []string{"https://192.0.2.7:10250"}},
			{"locate http:own:9100", false, []string{"http://192.0.2.7:9100"}},
			{"locate ftp:own:21", true, []string{"must be name, name:port"}},
			{"update --status -f " + file("status: {addresses: [{type: InternalIP, address: 127.0.0.1}]}"), false, []string{"updated"}},
			{"locate own", true, []string{"not allowed"}},
			{"delete own", false, []string{"node/own deleted"}},
			{"delete own", true, []string{"not found"}},
		} {
			out, err := p.Cluster.Run(p.T, strings.Fields("nodes --config "+p.Config+" "+step.command)...)
			Must(p.T, errors.Join(Want("the failure of "+step.command, err != nil, step.fails), Contains(out, step.says...)))
		}
	}})
}
