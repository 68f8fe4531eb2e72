package shuffle

import (
	"fmt"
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
	coordinators                    []*appsv1.Deployment
	servers                         *appsv1.StatefulSet
	settings                        serverSettings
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
	r.servers, r.settings = server.GenerateSts(mounting(r.serverConfig)), settingsOf(values)
	r.servers.Spec.Template.Annotations[refreshAnnotation] = r.settings.refresh.String()
	r.servers.Spec.Template.Annotations[nettyAnnotation] = strconv.Itoa(r.settings.nettyPort)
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

// serverSettings is what a drain must know of a server's configuration.
type serverSettings struct {
	refresh   time.Duration
	nettyPort int
}

// unknownSettings errs on the side of waiting.
func unknownSettings() serverSettings {
	return serverSettings{refresh: 5 * time.Minute, nettyPort: 17000}
}

func settingsOf(values map[properties.Key]string) serverSettings {
	s := unknownSettings()
	if expiry, set := values["rss.server.app.expired.withoutHeartbeat"]; !set {
		s.refresh = 30 * time.Second
	} else if millis, err := strconv.ParseUint(strings.TrimSpace(expiry), 10, 40); err == nil && millis > 0 {
		s.refresh = time.Duration(millis) * time.Millisecond / 2
	}
	if port, err := strconv.ParseUint(strings.TrimSpace(values["rss.server.netty.port"]), 10, 16); err == nil {
		s.nettyPort = int(port)
	}
	return s
}

// of prefers the settings that the pod was started with. Adopted pods carry none.
func (s serverSettings) of(m member) serverSettings {
	if refresh, err := time.ParseDuration(m.Annotations[refreshAnnotation]); err == nil {
		s.refresh = refresh
	}
	if port, err := strconv.Atoi(m.Annotations[nettyAnnotation]); err == nil {
		s.nettyPort = port
	}
	return s
}
