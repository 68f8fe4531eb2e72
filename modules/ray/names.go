package ray

import (
	"crypto/sha256"
	"fmt"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/ray-project/kuberay/ray-operator/controllers/ray/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// clusterNameLabel is how the CodeFlare SDK finds a cluster's CA Secret.
const clusterNameLabel = "ray.openshift.ai/cluster-name"

// hashed is CodeFlare's naming scheme, which its SDK relies on.
func hashed(name string) string {
	sum := sha256.Sum256([]byte("codeflare-raycluster-controller" + name))
	return fmt.Sprintf("%s-%x", name, sum[:4])
}

func caSecretName(cluster *rayv1.RayCluster) string { return hashed(cluster.Name + "-ca-secret") }

func childMeta(cluster *rayv1.RayCluster, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: cluster.Namespace, Name: name, Labels: map[string]string{clusterNameLabel: cluster.Name}}
}

// origin names the RayJob or RayService that made the cluster, if any.
func origin(cluster *rayv1.RayCluster) (utils.CRDType, string) {
	return utils.CRDType(cluster.Labels[utils.RayOriginatedFromCRDLabelKey]), cluster.Labels[utils.RayOriginatedFromCRNameLabelKey]
}

// headHosts lists the names under which clients and workers dial the head.
func headHosts(cluster *rayv1.RayCluster, domain string) (hosts []string) {
	add := func(kind utils.CRDType, owner string) {
		if service, err := utils.GenerateHeadServiceName(kind, cluster.Spec, owner); err == nil {
			qualified := service + "." + cluster.Namespace
			hosts = append(hosts, service, qualified, qualified+".svc", qualified+".svc."+domain)
		}
	}
	add(utils.RayClusterCRD, cluster.Name)
	if kind, owner := origin(cluster); kind != utils.RayClusterCRD {
		add(kind, owner)
	}
	return hosts
}
