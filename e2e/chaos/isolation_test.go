package chaos_test

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
	"github.com/keelson-io/keelson/e2e/shuffle/shuffletest"
)

// The faults in this file hit one tenant or one module. Everyone else must go on while they last.

// mustGoOn checks that the modules keep working for the load, also after a restart if the run asks for one.
// reported waits until both replicas report the fault.
func (e *experiment) mustGoOn(run faultRun, modules []string, reported func()) {
	e.Helper()
	reported()
	e.awaitProgress(modules...)
	if run.restart {
		e.restartBoth()
		reported()
		e.awaitProgress(modules...)
	}
}

func (e *experiment) merge(obj client.Object, format string, args ...any) {
	e.Helper()
	e.await(func() error { return e.c.TryMerge(e.Context(), obj, format, args...) })
}

func (e *experiment) deleteAndWait(objects ...client.Object) {
	e.Helper()
	for _, obj := range objects {
		e.await(func() error { return client.IgnoreNotFound(e.c.Delete(e.Context(), obj)) })
	}
	for _, obj := range objects {
		e.await(Gone(e.T, e.c, obj))
	}
}

// awaitUndecodable waits until the object is named in an Event and counted by both replicas, and no module is degraded.
func (e *experiment) awaitUndecodable(obj client.Object, crd, field string) {
	e.Helper()
	e.awaitMetric(1, "keelson_undecodable_objects", "crd", crd)
	e.await(func() error { return Contains(fmt.Sprint(e.c.Events(e.T, obj.GetNamespace(), "Undecodable")), field) })
	e.awaitMetric(0, "keelson_module_degraded")
}

// awaitProtection waits for the CA and both policies of a namespace's only RayCluster, or for them to be gone.
func (e *experiment) awaitProtection(namespace string, clusters int) {
	e.Helper()
	e.await(func() error { return checkProtection(e.Context(), e.c, namespace, clusters) })
}

// The object is unstructured throughout, because the test's own client could not decode it either.
func (e *experiment) storeUndecodableRayCluster(run faultRun) {
	const setCPU = `{"spec":{"headGroupSpec":{"template":{"spec":{"resources":{"requests":{"cpu":%q}}}}}}}`
	namespace := e.c.Namespace(e.T)
	cluster := e.createRayCluster(namespace)
	e.awaitProtection(namespace, 1)

	// The webhook's matchConditions do not look at this field.
	e.merge(cluster, setCPU, "1e0.5")
	e.mustGoOn(run, allModules(), func() { e.awaitUndecodable(cluster, "rayclusters.ray.io", "cpu") })

	if run.variant%2 == 0 {
		e.merge(cluster, setCPU, "1")
		e.awaitMetric(0, "keelson_undecodable_objects")
		// The policies come back only if keelson reconciles the mended cluster.
		Must(e.T, e.c.DeleteAllOf(e.Context(), &networkingv1.NetworkPolicy{}, client.InNamespace(namespace)))
		e.awaitProtection(namespace, 1)
	}
	e.deleteAndWait(cluster)
	e.awaitMetric(0, "keelson_undecodable_objects")
	e.awaitProtection(namespace, 0)
	e.emptied = append(e.emptied, namespace)
}

func (e *experiment) createRayCluster(namespace string) *unstructured.Unstructured {
	e.Helper()
	cluster := Example(e.T, "ray.yaml", namespace)[0]
	e.await(func() error { return e.c.Create(e.Context(), cluster) })
	return cluster
}

// newSmallService creates a shuffle service of two pods, in a namespace of its own.
func (e *experiment) newSmallService() *shuffletest.Service {
	e.Helper()
	s := shuffletest.NewService(e.T, e.c).Edit(`{coordinator: {count: 1}, shuffleServer: {replicas: 1}}`)
	e.emptied = append(e.emptied, s.Namespace)
	return s.Apply()
}

func (e *experiment) storeUndecodableService(run faultRun) {
	const (
		// This label takes a service out of the webhook's scope, as if it had been stored before keelson was installed.
		uncheckedLabel = "example.com/unchecked"
		addBadProbe    = `{"spec":{"shuffleServer":{"sidecarContainers":[
			{"name":"sidecar","image":"sidecar","readinessProbe":{"tcpSocket":{"port":1999619996199}}}]}}}`
	)
	webhooks := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "keelson-shuffle"}}
	exemption := fmt.Appendf(nil, `{"webhooks":[{"name":"spec.shuffle.keelson.io",
		"objectSelector":{"matchExpressions":[{"key":%q,"operator":"DoesNotExist"}]}}]}`, uncheckedLabel)
	Must(e.T, e.c.Patch(e.Context(), webhooks, client.RawPatch(types.StrategicMergePatchType, exemption)))

	s := e.newSmallService()
	e.await(s.AtRest)
	service := s.Manifests[1].DeepCopy()
	e.merge(service, `{"metadata":{"labels":{%q:"true"}}}`, uncheckedLabel)
	e.merge(service, addBadProbe)
	e.merge(service, `{"metadata":{"labels":{%q:null}}}`, uncheckedLabel)
	e.mustGoOn(run, allModules(), func() {
		e.awaitUndecodable(service, "remoteshuffleservices.uniffle.apache.org", "tcpSocket.port")
	})

	if run.variant%2 == 0 {
		e.merge(service, `{"spec":{"shuffleServer":{"sidecarContainers":null}}}`)
		e.awaitMetric(0, "keelson_undecodable_objects")
		e.await(s.AtRest)
	}
	e.deleteAndWait(service)
	e.awaitMetric(0, "keelson_undecodable_objects")
	e.awaitNoPods(s.Namespace)
}

func (e *experiment) awaitNoPods(namespace string) {
	e.Helper()
	e.await(func() error { return Want("pods in "+namespace, len(e.c.Pods(e.T, namespace)), 0) })
}

// revokePermission takes one resource, which no other module uses, out of a module's ClusterRole.
func (e *experiment) revokePermission(run faultRun) {
	permissions := []struct{ module, resource string }{
		{module: "ray", resource: "ingresses"},
		{module: "shuffle", resource: "horizontalpodautoscalers"},
		{module: "lifecycle", resource: "daemonsets"},
		{module: "scheduler", resource: "noderesourcetopologies"},
	}
	revoked := permissions[run.variant%len(permissions)]
	role := Read[rbacv1.ClusterRole](e.T, e.c, "", "keelson-"+revoked.module)
	shipped := role.DeepCopy().Rules
	for i, rule := range role.Rules {
		role.Rules[i].Resources = slices.DeleteFunc(rule.Resources, func(r string) bool { return r == revoked.resource })
	}
	role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return len(rule.Resources) == 0 })
	Must(e.T, e.c.Update(e.Context(), role))
	// The API server authorizes a watch only when it begins.
	for _, l := range e.links {
		l.cutWatches(false)
	}

	others := slices.DeleteFunc(allModules(), func(module string) bool { return module == revoked.module })
	e.mustGoOn(run, others, func() {
		e.awaitMetric(1, "keelson_module_degraded", "module", revoked.module)
		e.awaitMetric(1, "keelson_module_degraded")
		if revoked.module == "ray" {
			cluster := Example(e.T, "ray.yaml", e.load.workNamespace)[0]
			e.await(func() error {
				return Refused(e.c.Create(e.Context(), cluster.DeepCopy(), client.DryRunAll), revoked.resource)
			})
		}
	})

	role.Rules = shipped
	Must(e.T, e.c.Update(e.Context(), role))
	e.awaitMetric(0, "keelson_module_degraded")
	e.awaitProgress(revoked.module)
}

// hangServers gives other tenants servers that accept connections and never answer, and asks for their drains.
func (e *experiment) hangServers(run faultRun) {
	const count = 8
	bystander := e.newSmallService().Edit(`{shuffleServer: {replicas: 2}}`).Apply()
	var services []*shuffletest.Service
	for range count {
		services = append(services, e.newSmallService())
	}
	var servers []*corev1.Pod
	for _, s := range services {
		servers = append(servers, e.hangServer(s))
	}

	e.mustGoOn(run, allModules(), func() {
		// Only a drain keeps keelson asking a server.
		for i, s := range services {
			e.await(func() error { return Refused(s.Remove(servers[i]), "may hold data") })
		}
		// An eviction goes through only once the server has been drained.
		e.await(bystander.AtRest)
		e.await(func() error { return bystander.Evict(bystander.Server(0)) })
	})

	objects := []client.Object{bystander.Manifests[1].DeepCopy()}
	for i, s := range services {
		e.c.Annotate(e.T, servers[i], knobs.PodState, "")
		s.End(servers[i], "app")
		objects = append(objects, s.Manifests[1].DeepCopy())
	}
	e.deleteAndWait(objects...)
	for _, s := range append(services, bystander) {
		e.awaitNoPods(s.Namespace)
	}
}

// hangServer freezes the service's server while it holds an app's data, so that its removal would count as a loss.
func (e *experiment) hangServer(s *shuffletest.Service) (server *corev1.Pod) {
	e.Helper()
	e.await(s.AtRest)
	e.await(func() error {
		server = s.Server(0)
		_, err := standin.StartApp(e.Context(), server, "app")
		return err
	})
	s.SetState(server, knobs.Frozen)
	s.AwaitKnobs(server)
	return server
}
