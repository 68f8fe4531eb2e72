// Package render turns a RemoteShuffleService and its ConfigMap into the workloads that they call for. It does no I/O.
package render

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/properties"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

// Workloads is what a spec and its ConfigMap call for. The Deployments and the StatefulSet have the improved templates.
type Workloads struct {
	CoordinatorConfig    *corev1.ConfigMap
	Coordinators         []*appsv1.Deployment
	CoordinatorTemplates []Templates

	ServerConfig    *corev1.ConfigMap
	Servers         *appsv1.StatefulSet
	ServerTemplates Templates
}

// Templates are the two forms of a pod template.
type Templates struct {
	// Requested follows from the user's spec and ConfigMap alone, and is the same in every release of keelson.
	// A rollout starts only when it changes.
	Requested corev1.PodTemplateSpec
	// Improved adds what this release knows to be better, such as the preStop hook. It is what a rollout writes.
	Improved corev1.PodTemplateSpec
}

// Service renders the workloads of rss. It fails if the user's ConfigMap lacks a file, or has one that does not parse.
func Service(rss *v1alpha1.RemoteShuffleService, userConfig *corev1.ConfigMap) (*Workloads, error) {
	if missing := missingKeys(userConfig); len(missing) > 0 {
		return nil, fmt.Errorf("it lacks key %s", strings.Join(missing, " and key "))
	}
	coordinatorConfig, err := coordinator.GenerateConfig(rss, userConfig)
	if err != nil {
		return nil, err
	}
	serverConfig, err := server.GenerateConfig(rss, userConfig)
	if err != nil {
		return nil, err
	}
	serverProperties, err := properties.Parse(userConfig.Data[workload.ServerFile])
	if err != nil {
		return nil, err
	}
	w := &Workloads{CoordinatorConfig: coordinatorConfig, ServerConfig: serverConfig}
	w.addCoordinators(rss)
	w.addServers(rss, serverProperties)
	return w, nil
}

func (w *Workloads) addCoordinators(rss *v1alpha1.RemoteShuffleService) {
	_, _, _, w.Coordinators = coordinator.GenerateCoordinators(withConfigMap(rss, w.CoordinatorConfig))
	for _, deployment := range w.Coordinators {
		template := &deployment.Spec.Template
		requested := *template.DeepCopy()
		coordinator.Improve(template, rss)
		w.CoordinatorTemplates = append(w.CoordinatorTemplates, Templates{Requested: requested, Improved: *template})
	}
}

func (w *Workloads) addServers(rss *v1alpha1.RemoteShuffleService, values map[properties.Key]string) {
	w.Servers = server.GenerateSts(withConfigMap(rss, w.ServerConfig))
	template := &w.Servers.Spec.Template
	requested := *template.DeepCopy()
	maps.Copy(requested.Annotations, digestAnnotations(values))

	netty := nettyPort(values)
	server.Improve(template, nettyPortToDeclare(rss, values, netty))
	template.Annotations[server.NettyPortAnnotation] = workload.Port(cmp.Or(netty, server.DefaultNettyPort))
	w.ServerTemplates = Templates{Requested: requested, Improved: *template}
}

// withConfigMap returns a shallow copy of rss whose pods mount our copy of the user's ConfigMap.
func withConfigMap(rss *v1alpha1.RemoteShuffleService, configMap *corev1.ConfigMap) *v1alpha1.RemoteShuffleService {
	copied := *rss
	copied.Spec.ConfigMapName = configMap.Name
	return &copied
}

func missingKeys(userConfig *corev1.ConfigMap) []string {
	has := func(key string) bool {
		_, found := userConfig.Data[key]
		return found
	}
	var missing []string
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
