package config

import (
	"cmp"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Default is the configuration that applies when there is no file.
func Default(sections ...Section) *Configuration {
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
		Modules: sections,
	}
}

func duration(d time.Duration) metav1.Duration { return metav1.Duration{Duration: d} }
