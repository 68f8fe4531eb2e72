package profile

import (
	"crypto/sha256"
	"fmt"
	"strings"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
)

// The CodeFlare SDK finds a cluster's Ingresses and Routes by these prefixes of their names.
const (
	DashboardPrefix = "ray-dashboard-"
	ClientPrefix    = "rayclient-"
)

// HashedName appends a digest to a name in the way that the CodeFlare operator does, because its SDK relies on that.
func HashedName(name string) string {
	sum := sha256.Sum256([]byte("codeflare-raycluster-controller" + name))
	return fmt.Sprintf("%s-%x", name, sum[:4])
}

// CASecretName names the Secret that holds the cluster's CA.
func CASecretName(cluster *rayv1.RayCluster) string {
	return HashedName(cluster.Name + "-ca-secret")
}

// PublicHost returns the host name of a published endpoint. Its first label ends in a digest, because cluster "a-b"
// in namespace "c" and cluster "a" in namespace "b-c" would otherwise share it.
func PublicHost(prefix string, cluster *rayv1.RayCluster, domain string) string {
	// A DNS label has at most 63 characters, and the digest with its hyphen takes 17.
	const maxReadable = 46
	readable := prefix + cluster.Name + "-" + cluster.Namespace
	readable = strings.TrimRight(readable[:min(len(readable), maxReadable)], "-")
	sum := sha256.Sum256([]byte(cluster.Namespace + "/" + cluster.Name))
	return fmt.Sprintf("%s-%x.%s", readable, sum[:8], domain)
}

// HeadServiceName names the Service that KubeRay makes for the cluster's head.
func HeadServiceName(cluster *rayv1.RayCluster) string {
	// The function fails only for a kind that it does not know.
	name, _ := utils.GenerateHeadServiceName(utils.RayClusterCRD, cluster.Spec, cluster.Name)
	return name
}

// Origin returns the kind and the name of the RayJob or RayService that made the cluster, if one did.
func Origin(cluster *rayv1.RayCluster) (kind utils.CRDType, name string) {
	kind = utils.CRDType(cluster.Labels[utils.RayOriginatedFromCRDLabelKey])
	return kind, cluster.Labels[utils.RayOriginatedFromCRNameLabelKey]
}

// headHosts lists the names under which clients and workers dial the head.
func headHosts(cluster *rayv1.RayCluster, clusterDomain string) []string {
	services := []string{HeadServiceName(cluster)}
	if kind, owner := Origin(cluster); kind != utils.RayClusterCRD {
		// An error means that no RayJob or RayService made the cluster.
		if service, err := utils.GenerateHeadServiceName(kind, cluster.Spec, owner); err == nil {
			services = append(services, service)
		}
	}
	var hosts []string
	for _, service := range services {
		qualified := service + "." + cluster.Namespace
		hosts = append(hosts, service, qualified, qualified+".svc", qualified+".svc."+clusterDomain)
	}
	return hosts
}
