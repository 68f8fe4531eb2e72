package config

import (
	"cmp"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Default is the configuration that applies when there is no file.
func Default() *Configuration {
	return &Configuration{
		APIVersion: APIVersion,
		Kind:       Kind,
		Namespace:  cmp.Or(os.Getenv("POD_NAMESPACE"), "keelson-system"),
		Log:        Log{Format: "json"},
		LeaderElection: LeaderElection{
			LeaseDuration: duration(15 * time.Second),
			RenewDeadline: duration(10 * time.Second),
			RetryPeriod:   duration(time.Second),
		},
		Metrics: Metrics{Listener: Listener{":8080"}, Secure: true},
		Health:  Listener{":8081"},
		Webhook: Webhook{Listener: Listener{":9443"}},
		Modules: Modules{
			Shuffle: Shuffle{Enabled: true},
			Scheduler: Scheduler{Enabled: true, NUMA: NUMA{
				ResourcePluginPolicy: PolicyDynamic,
				AlignedResources:     []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory},
				ScoringStrategy:      ScoringStrategy{Type: LeastAllocated},
			}},
			Lifecycle: Lifecycle{
				Enabled:             true,
				MaxUnhealthy:        intstr.FromString("20%"),
				MaxUnhealthyPerZone: intstr.FromString("55%"),
				TaintsPerSecond:     2,
				KubeletProbe:        KubeletProbe{Period: duration(10 * time.Second), Timeout: duration(3 * time.Second)},
				CoolDown:            duration(5 * time.Minute),
				EvictionsPerSecond:  1,
			},
			Ray: DefaultRay(),
		},
	}
}

// DefaultRay is the ray module's section with nothing set.
func DefaultRay() KubeRayConfiguration {
	return KubeRayConfiguration{
		Enabled:                  true,
		MTLSEnabled:              true,
		InitImage:                cmp.Or(os.Getenv("KEELSON_IMAGE"), "keelson:dev"),
		PodInjection:             true,
		ClusterDomain:            "cluster.local",
		OperatorNamespaces:       []string{"ray-system", "kuberay-system", "kuberay-operator"},
		MonitoringNamespaces:     []string{"monitoring", "openshift-monitoring", "prometheus-system"},
		RayDashboardOAuthEnabled: true,
		IngressPeers: []networkingv1.NetworkPolicyPeer{
			{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"kubernetes.io/metadata.name": "ingress-nginx"}}},
			{NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"policy-group.network.openshift.io/ingress": ""}}},
		},
	}
}

// defaulter is a list element that has defaults of its own.
type defaulter interface{ setDefaults() }

func (a *Agent) setDefaults() {
	a.Handler = "generic"
	a.TaintAfter = duration(time.Minute)
	a.RecoverAfter = duration(10 * time.Second)
	a.StartupGrace = duration(5 * time.Minute)
}

func duration(d time.Duration) metav1.Duration { return metav1.Duration{Duration: d} }
