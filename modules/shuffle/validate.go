package shuffle

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

const (
	// maxNameLength leaves room in a label for the server prefix and a revision hash.
	maxNameLength   = 33
	maxCoordinators = 100
	maxServers      = 1000
)

func roles(rss *v1alpha1.RemoteShuffleService) iter.Seq2[*field.Path, *v1alpha1.RoleConfig] {
	return func(yield func(*field.Path, *v1alpha1.RoleConfig) bool) {
		_ = yield(field.NewPath("spec", "coordinator"), &rss.Spec.Coordinator.RoleConfig) &&
			yield(field.NewPath("spec", "shuffleServer"), &rss.Spec.ShuffleServer.RoleConfig)
	}
}

type faults field.ErrorList

func require[T any](f *faults, ok bool, at *field.Path, value T, cause string) {
	if !ok {
		*f = append(*f, field.Invalid(at, value, cause))
	}
}

func check[T any](f *faults, at *field.Path, value T, causes []string) {
	require(f, len(causes) == 0, at, value, strings.Join(causes, "; "))
}

func validate(rss *v1alpha1.RemoteShuffleService) field.ErrorList {
	var f faults
	require(&f, len(rss.Name) <= maxNameLength && !strings.Contains(rss.Name, "."), field.NewPath("metadata", "name"), rss.Name,
		fmt.Sprintf("must have at most %d characters and no dots, as Services and labels are named after it", maxNameLength))
	check(&f, field.NewPath("spec", "configMapName"), rss.Spec.ConfigMapName, validation.IsDNS1123Subdomain(rss.Spec.ConfigMapName))
	for at, role := range roles(rss) {
		f.role(at, role)
		f.hostPaths(at, role)
	}
	f.coordinator(field.NewPath("spec", "coordinator"), &rss.Spec.Coordinator)
	f.server(field.NewPath("spec", "shuffleServer"), &rss.Spec.ShuffleServer)
	return field.ErrorList(f)
}

func (f *faults) role(at *field.Path, c *v1alpha1.RoleConfig) {
	require(f, c.Image != "" && c.Image == strings.TrimSpace(c.Image), at.Child("image"), c.Image, "must name an image")
	require(f, c.XmxSize != "", at.Child("xmxSize"), c.XmxSize, "must be a heap size such as 10G")
	require(f, path.IsAbs(c.ConfigDir), at.Child("configDir"), c.ConfigDir, "must be an absolute path")
	check(f, at.Child("replicas"), c.Size(), validation.IsInRange(int(c.Size()), 0, maxServers))
	check(f, at.Child("rpcPort"), c.RPC(), validation.IsValidPortNum(int(c.RPC())))
	check(f, at.Child("httpPort"), c.HTTP(), validation.IsValidPortNum(int(c.HTTP())))
	require(f, c.RPC() != c.HTTP(), at.Child("httpPort"), c.HTTP(), "must differ from rpcPort")
	if c.PriorityClassName != "" {
		check(f, at.Child("priorityClassName"), c.PriorityClassName, validation.IsDNS1123Subdomain(c.PriorityClassName))
	}
	*f = append(*f, metavalidation.ValidateLabels(c.Labels, at.Child("labels"))...)
	*f = append(*f, apivalidation.ValidateAnnotations(c.Annotations, at.Child("annotations"))...)
	for _, key := range []string{server.ReleasedLabel, ForceAnnotation} {
		require(f, c.Labels[key] == "" && c.Annotations[key] == "", at, key, "would leave every server unprotected; it is for single pods")
	}
	for i, mount := range c.VolumeMounts {
		require(f, !strings.Contains(mount.MountPath, ","), at.Child("volumeMounts").Index(i).Child("mountPath"), mount.MountPath, commaCause)
	}
}

const commaCause = "must have no comma, which separates paths in rss.storage.basePath"

func (f *faults) hostPaths(at *field.Path, c *v1alpha1.RoleConfig) {
	volumes, mounts := sets.New(workload.ConfigVolume, coordinator.ExcludeVolume), sets.New(path.Clean(c.ConfigDir))
	for i, volume := range c.Volumes {
		require(f, !volumes.Has(volume.Name), at.Child("volumes").Index(i).Child("name"), volume.Name, "is taken by another volume")
		volumes.Insert(volume.Name)
	}
	for _, onHost := range slices.Sorted(maps.Keys(c.HostPathMounts)) {
		entry, name, inPod := at.Child("hostPathMounts").Key(onHost), workload.HostVolumeName(onHost), c.HostPathMounts[onHost]
		require(f, path.IsAbs(onHost) && len(validation.IsDNS1123Label(name)) == 0, entry, onHost,
			fmt.Sprintf("must be an absolute path that gives a valid volume name, which %q is not", name))
		require(f, !volumes.Has(name), entry, onHost, fmt.Sprintf("gives the volume name %q, which is taken", name))
		require(f, path.IsAbs(inPod) && path.Clean(inPod) != "/" && !mounts.Has(path.Clean(inPod)), entry, inPod,
			"must be an absolute path in the container that nothing else is mounted at")
		require(f, !strings.Contains(inPod, ","), entry, inPod, commaCause)
		volumes.Insert(name)
		mounts.Insert(path.Clean(inPod))
	}
	require(f, c.LogHostPath == "" || c.HostPathMounts[c.LogHostPath] != "", at.Child("logHostPath"), c.LogHostPath, "must be a key of hostPathMounts")
}

func (f *faults) coordinator(at *field.Path, c *v1alpha1.CoordinatorConfig) {
	check(f, at.Child("count"), c.Deployments(), validation.IsInRange(c.Deployments(), 1, maxCoordinators))
	file, filePath := c.ExcludeNodesFilePath, at.Child("excludeNodesFilePath")
	require(f, path.IsAbs(file) && path.Clean(file) == file && path.Dir(file) != "/" && len(validation.IsConfigMapKey(path.Base(file))) == 0,
		filePath, file, "must be the absolute path of a file in a directory of its own, such as /config/exclude_nodes")
	require(f, path.Dir(file) != path.Clean(c.ConfigDir), filePath, file, "must not be in configDir, where the ConfigMap is mounted")

	if len(c.RPCNodePort)+len(c.HTTPNodePort) == 0 {
		return
	}
	seen := sets.New[int32]()
	nodePorts := func(at *field.Path, ports []int32) {
		require(f, len(ports) == c.Deployments(), at, ports, fmt.Sprintf("must have one port for each of the %d coordinators", c.Deployments()))
		for i, port := range ports {
			check(f, at.Index(i), port, validation.IsValidPortNum(int(port)))
			require(f, !seen.Has(port), at.Index(i), port, "is used twice")
			seen.Insert(port)
		}
	}
	nodePorts(at.Child("rpcNodePort"), c.RPCNodePort)
	nodePorts(at.Child("httpNodePort"), c.HTTPNodePort)
}

func (f *faults) server(at *field.Path, c *v1alpha1.ShuffleServerConfig) {
	switch strategy, at := c.UpgradeStrategy, at.Child("upgradeStrategy"); strategy.Type {
	case v1alpha1.FullUpgrade, v1alpha1.FullRestart:
	case v1alpha1.PartitionUpgrade:
		require(f, ptr.Deref(strategy.Partition, 0) > 0, at.Child("partition"), ptr.Deref(strategy.Partition, 0), "must be above 0 for PartitionUpgrade")
	case v1alpha1.SpecificUpgrade:
		require(f, len(strategy.SpecificNames) > 0, at.Child("specificNames"), strategy.SpecificNames, "must name a pod for SpecificUpgrade")
	default:
		*f = append(*f, field.NotSupported(at.Child("type"), strategy.Type,
			[]v1alpha1.UpgradeStrategyType{v1alpha1.FullUpgrade, v1alpha1.PartitionUpgrade, v1alpha1.SpecificUpgrade, v1alpha1.FullRestart}))
	}
	if policies := []appsv1.PodManagementPolicyType{appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement}; !slices.Contains(policies, managementPolicy(c)) {
		*f = append(*f, field.NotSupported(at.Child("podManagementPolicy"), c.PodManagementPolicy, policies))
	}
	for i, claim := range c.VolumeClaimTemplates {
		check(f, at.Child("volumeClaimTemplates").Index(i).Child("volumeNameTemplate"), claim.VolumeNameTemplate, validation.IsDNS1123Label(claim.VolumeNameTemplate))
	}
	if c.Autoscaled() {
		spec, at := c.Autoscaler.HPASpec, at.Child("autoscaler", "hpaSpec")
		least := ptr.Deref(spec.MinReplicas, 1)
		require(f, least >= 1, at.Child("minReplicas"), least, "must be at least 1")
		require(f, spec.MaxReplicas >= least && spec.MaxReplicas <= maxServers, at.Child("maxReplicas"), spec.MaxReplicas,
			fmt.Sprintf("must be from minReplicas (%d) to %d", least, maxServers))
	}
}

func managementPolicy(c *v1alpha1.ShuffleServerConfig) appsv1.PodManagementPolicyType {
	return cmp.Or(c.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
}

// immutable covers the fields that a StatefulSet cannot change.
func immutable(rss, old *v1alpha1.RemoteShuffleService) field.ErrorList {
	at, now, was := field.NewPath("spec", "shuffleServer"), &rss.Spec.ShuffleServer, &old.Spec.ShuffleServer
	return append(apivalidation.ValidateImmutableField(managementPolicy(now), managementPolicy(was), at.Child("podManagementPolicy")),
		apivalidation.ValidateImmutableField(now.VolumeClaimTemplates, was.VolumeClaimTemplates, at.Child("volumeClaimTemplates"))...)
}

func warnings(rss *v1alpha1.RemoteShuffleService) (notes []string) {
	c, s := &rss.Spec.Coordinator, &rss.Spec.ShuffleServer
	warn := func(applies bool, note string) {
		if applies {
			notes = append(notes, note)
		}
	}
	warn(c.Size() > 1, "spec.coordinator.replicas: each copy hears from only some servers; raise count instead")
	warn(c.OnHostNetwork() && s.OnHostNetwork() && sets.New(c.RPC(), c.HTTP()).HasAny(s.RPC(), s.HTTP()),
		"coordinators and servers use the same host ports, so they cannot share a node")
	warn(c.Autoscaler != nil && c.Autoscaler.Enable, "spec.coordinator.autoscaler is ignored")
	warn(s.RPCNodePort != nil || s.HTTPNodePort != nil, "spec.shuffleServer.rpcNodePort and httpNodePort are ignored")
	for at, role := range roles(rss) {
		warn(len(role.Parameters) > 0, at.Child("parameters").String()+" is ignored; put properties in the ConfigMap")
	}
	return notes
}
