// Package config loads keelson's configuration file. It knows the keys of the daemon as a whole,
// and is given a Section for each module.
package config

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The identity of the one file format.
const (
	APIVersion = "keelson.io/v1alpha1"
	Kind       = "Configuration"
)

// Configuration is the whole file. example.yaml documents every key.
type Configuration struct {
	APIVersion     string         `json:"apiVersion"`
	Kind           string         `json:"kind"`
	Namespace      string         `json:"namespace"`
	Log            Log            `json:"log"`
	Client         Client         `json:"client"`
	LeaderElection LeaderElection `json:"leaderElection"`
	Metrics        Metrics        `json:"metrics"`
	Health         Listener       `json:"health"`
	Webhook        Webhook        `json:"webhook"`
	Modules        Modules        `json:"modules"`
}

// Log selects how much is logged, and in which form.
type Log struct {
	Format    string `json:"format"`
	Verbosity int    `json:"verbosity"`
}

// Client limits requests to the API server. A QPS of zero sets no limit.
type Client struct {
	QPS   float32 `json:"qps"`
	Burst int     `json:"burst"`
}

// LeaderElection times the one Lease.
type LeaderElection struct {
	LeaseDuration metav1.Duration `json:"leaseDuration"`
	RenewDeadline metav1.Duration `json:"renewDeadline"`
	RetryPeriod   metav1.Duration `json:"retryPeriod"`
}

// Listener is a TCP address to serve on.
type Listener struct {
	BindAddress string `json:"bindAddress"`
}

// Off reports whether the listener is switched off.
func (l Listener) Off() bool { return l.BindAddress == "0" }

// Metrics is where and how /metrics is served.
type Metrics struct {
	Listener
	// Secure asks for TLS, and for a token that Kubernetes lets get /metrics.
	Secure bool `json:"secure"`
}

// Webhook is where and how admission is served.
type Webhook struct {
	Listener
	// CertDir holds tls.crt and tls.key, if someone else issues them and sets the CA bundles.
	CertDir string `json:"certDir,omitempty"`
}
