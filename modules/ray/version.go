package ray

import (
	"cmp"
	"regexp"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// officialImage matches Ray's own images, also on a mirror. Their tags start with Ray's version.
var officialImage = regexp.MustCompile(`(?:^|/)(?:rayproject|anyscale)/ray(?:-ml|-llm)?:(\d+\.\d+\.\d+)(?:$|[-.@])`)

// imageVersion is the version in the tag of the head's image, or empty. Ray lets no worker of another version join.
func imageVersion(cluster *rayv1.RayCluster) string {
	containers := cluster.Spec.HeadGroupSpec.Template.Spec.Containers
	if len(containers) == 0 {
		return ""
	}
	if match := officialImage.FindStringSubmatch(containers[0].Image); match != nil {
		return match[1]
	}
	return ""
}

// rayVersion is empty if the cluster gives no hint of it.
func rayVersion(cluster *rayv1.RayCluster) string {
	return cmp.Or(cluster.Spec.RayVersion, imageVersion(cluster))
}

// rayAtLeast and rayBefore are both false for an unknown version.
func rayAtLeast(cluster *rayv1.RayCluster, least string) bool {
	return atLeast(rayVersion(cluster), least)
}

func atLeast(text, least string) bool {
	have, err := version.ParseGeneric(text)
	return err == nil && have.AtLeast(version.MustParseGeneric(least))
}

func rayBefore(cluster *rayv1.RayCluster, limit string) bool {
	return rayAtLeast(cluster, "0.0.0") && !rayAtLeast(cluster, limit)
}
