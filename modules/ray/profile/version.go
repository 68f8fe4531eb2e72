package profile

import (
	"cmp"
	"regexp"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

const (
	firstVersionWithToken = "2.52.0"
	// firstVersionWithAgentToken is the first version of Ray whose node agent is known to check the token.
	firstVersionWithAgentToken = "2.54.0"
)

// officialImage matches Ray's own images, also on a mirror. Their tags start with Ray's version.
var officialImage = regexp.MustCompile(`(?:^|/)(?:rayproject|anyscale)/ray(?:-ml|-llm)?:(\d+\.\d+\.\d+)(?:$|[-.@])`)

// imageVersion returns the version in the tag of the head's image, or "" if that is not an official image.
// The workers need no check, because Ray does not let a worker of another version join.
func imageVersion(cluster *rayv1.RayCluster) string {
	head := Head(cluster)
	if len(head.Pod.Containers) == 0 {
		return ""
	}
	if match := officialImage.FindStringSubmatch(head.rayContainer().Image); match != nil {
		return match[1]
	}
	return ""
}

// rayVersion returns "" if neither the spec nor the image tells the version.
func rayVersion(cluster *rayv1.RayCluster) string {
	return cmp.Or(cluster.Spec.RayVersion, imageVersion(cluster))
}

// VersionChanged reports whether an update changes spec.rayVersion or the version in the head's image.
func VersionChanged(cluster, old *rayv1.RayCluster) bool {
	return cluster.Spec.RayVersion != old.Spec.RayVersion || imageVersion(cluster) != imageVersion(old)
}

// rayAtLeast is false for an unknown version.
func rayAtLeast(cluster *rayv1.RayCluster, minimum string) bool {
	return versionAtLeast(rayVersion(cluster), minimum)
}

// rayBefore is false for an unknown version.
func rayBefore(cluster *rayv1.RayCluster, limit string) bool {
	return rayAtLeast(cluster, "0.0.0") && !rayAtLeast(cluster, limit)
}

func versionAtLeast(text, minimum string) bool {
	parsed, err := version.ParseGeneric(text)
	return err == nil && parsed.AtLeast(version.MustParseGeneric(minimum))
}
