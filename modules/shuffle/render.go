package shuffle

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/properties"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// rendered is the workloads that a spec and its ConfigMap call for.
type rendered struct {
	coordinatorConfig, serverConfig *corev1.ConfigMap
	// The workloads have the improved templates.
	coordinators         []*appsv1.Deployment
	coordinatorTemplates []templates
	servers              *appsv1.StatefulSet
	serverTemplates      templates
}

// templates are the two forms of a role's pod template.
type templates struct {
	// asked follows from the user's spec and ConfigMap alone, and is the same in every release of keelson.
	// A rollout starts only when it changes.
	asked corev1.PodTemplateSpec
	// improved adds what this release knows to be better. It is what a rollout writes.
	improved corev1.PodTemplateSpec
}

func render(rss *v1alpha1.RemoteShuffleService, user *corev1.ConfigMap) (r *rendered, err error) {
	if missing := missingKeys(user); len(missing) > 0 {
		return nil, fmt.Errorf("it lacks key %s", strings.Join(missing, " and key "))
	}
	r = &rendered{}
	if r.coordinatorConfig, err = coordinator.GenerateConfig(rss, user); err != nil {
		return nil, err
	}
	if r.serverConfig, err = server.GenerateConfig(rss, user); err != nil {
		return nil, err
	}
	values, err := properties.Parse(user.Data[workload.ServerFile])
	if err != nil {
		return nil, err
	}
	mounting := func(cm *corev1.ConfigMap) *v1alpha1.RemoteShuffleService {
		pointed := *rss
		pointed.Spec.ConfigMapName = cm.Name
		return &pointed
	}
	_, _, _, r.coordinators = coordinator.GenerateCoordinators(mounting(r.coordinatorConfig))
	for _, deployment := range r.coordinators {
		template := &deployment.Spec.Template
		asked := *template.DeepCopy()
		coordinator.Improve(template, rss)
		r.coordinatorTemplates = append(r.coordinatorTemplates, templates{asked: asked, improved: *template})
	}

	r.servers = server.GenerateSts(mounting(r.serverConfig))
	template := &r.servers.Spec.Template
	asked := *template.DeepCopy()
	maps.Copy(asked.Annotations, digestAnnotations(values))
	netty := nettyPort(values)
	server.Improve(template, declaredPort(rss, values, netty))
	template.Annotations[nettyAnnotation] = workload.Port(cmp.Or(netty, defaultNettyPort))
	r.serverTemplates = templates{asked: asked, improved: *template}
	return r, nil
}

func missingKeys(user *corev1.ConfigMap) (missing []string) {
	has := func(key string) bool { _, ok := user.Data[key]; return ok }
	for _, key := range []string{workload.CoordinatorFile, workload.ServerFile} {
		if !has(key) {
			missing = append(missing, key)
		}
	}
	if !has("log4j2.xml") && !has("log4j.properties") {
		missing = append(missing, "log4j2.xml")
	}
	return missing
}

const defaultNettyPort = 17000

// nettyPort is 0 if the file turns Netty off, or leaves the port to chance. Netty is on by default from Uniffle 0.10.
func nettyPort(values map[properties.Key]string) int32 {
	if kind, set := properties.Lookup(values, "rss.rpc.server.type"); set && !strings.EqualFold(kind, "GRPC_NETTY") {
		return 0
	}
	text, set := properties.Lookup(values, "rss.server.netty.port")
	if !set {
		return defaultNettyPort
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int32(port)
}

// declaredPort is the Netty port, or 0 if declaring it could do harm. On the host's network a declared port is reserved on the
// node. Services that share nodes have their own RPC ports, and Uniffle moves all but the first off the default Netty port.
func declaredPort(rss *v1alpha1.RemoteShuffleService, values map[properties.Key]string, netty int32) int32 {
	c := &rss.Spec.ShuffleServer
	_, chosen := properties.Lookup(values, "rss.server.netty.port")
	if !chosen && c.OnHostNetwork() && c.RPC() != v1alpha1.DefaultRPCPort {
		return 0
	}
	return netty
}

// refreshAnnotation is read by nothing, and is not on new pods.
const refreshAnnotation = "keelson.io/app-count-refresh"

// digestAnnotations are part of the digests that are stored on users' StatefulSets, so they must not change.
func digestAnnotations(values map[properties.Key]string) map[string]string {
	refresh := 30 * time.Second
	if expiry, set := values["rss.server.app.expired.withoutHeartbeat"]; set {
		refresh = 5 * time.Minute
		if millis, err := strconv.ParseUint(strings.TrimSpace(expiry), 10, 40); err == nil && millis > 0 {
			refresh = time.Duration(millis) * time.Millisecond / 2
		}
	}
	port, err := strconv.ParseUint(strings.TrimSpace(values["rss.server.netty.port"]), 10, 16)
	if err != nil {
		port = defaultNettyPort
	}
	return map[string]string{refreshAnnotation: refresh.String(), nettyAnnotation: strconv.FormatUint(port, 10)}
}
