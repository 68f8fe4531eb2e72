package ray

import (
	"github.com/keelson-io/keelson/modules/ray/controller"
	"github.com/keelson-io/keelson/modules/ray/profile"
	"github.com/keelson-io/keelson/modules/ray/settings"
	"github.com/keelson-io/keelson/modules/ray/webhook"
)

// ProfileAnnotation records how a cluster is protected.
const ProfileAnnotation = profile.Annotation

// The names below are those that the CodeFlare operator exports, so that its users find their counterparts.

// These are the keys of a cluster's CA Secret.
const (
	CAPrivateKeyKey = profile.CAPrivateKeyKey
	CACertKey       = profile.CACertKey
)

// KubeRayConfiguration is the module's section of the configuration file.
type KubeRayConfiguration = settings.Config

// RayClusterReconciler keeps each protected cluster's NetworkPolicies, its CA and what publishes it.
type RayClusterReconciler = controller.RayClusterReconciler

// SetupRayClusterWebhookWithManager registers the module's webhooks.
func SetupRayClusterWebhookWithManager(p webhook.Params) { webhook.Register(p) }
