package kubescheduler

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/discovery"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/features"

	"github.com/keelson-io/keelson/modules/platform/kubeversion"
)

// FollowServerVersion switches off the features that an older cluster lacks. The
// scheduler would otherwise wait for ever on informers that are not served.
func FollowServerVersion(ctx context.Context, apis discovery.ServerVersionInterface) error {
	server, err := kubeversion.OfServer(apis)
	if err != nil {
		return err
	}
	if server.LessThan(version.MustParseMajorMinor(kubeversion.Oldest)) {
		return fmt.Errorf("the cluster runs Kubernetes %s, and this module needs %s or later; switch it off with --modules='*,-scheduler'", server, kubeversion.Oldest)
	}
	gates := utilfeature.DefaultMutableFeatureGate
	if !server.LessThan(gates.EmulationVersion()) {
		return nil
	}
	klog.FromContext(ctx).Info("Following the features of an older API server", "version", server.String())
	return gates.SetEmulationVersion(server)
}

// KeepOwnFeatures keeps two features on whatever the cluster's version: the batching of identical pods, which asks nothing
// of the API server, and gangs, whose PodGroups the gang registry supplies. A gate cannot be set for a
// version older than its feature, so this replaces the global gate. Call it before any goroutine reads that.
func KeepOwnFeatures() {
	if _, done := utilfeature.DefaultFeatureGate.(ownFeatures); !done {
		utilfeature.DefaultFeatureGate = ownFeatures{FeatureGate: utilfeature.DefaultMutableFeatureGate}
	}
}

type ownFeatures struct{ featuregate.FeatureGate }

func (f ownFeatures) Enabled(feature featuregate.Feature) bool {
	return feature == features.OpportunisticBatching || feature == features.GenericWorkload || f.FeatureGate.Enabled(feature)
}
