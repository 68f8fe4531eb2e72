package validation

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	utilvalidation "k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/workload"
)

const noCommas = "must have no comma, which separates paths in rss.storage.basePath"

func (v *validator) role(r Role) {
	if r.Image == "" || r.Image != strings.TrimSpace(r.Image) {
		v.invalid(r.Path.Child("image"), r.Image, "must name an image")
	}
	if r.XmxSize == "" {
		v.invalid(r.Path.Child("xmxSize"), r.XmxSize, "must be a heap size such as 10G")
	}
	if !path.IsAbs(r.ConfigDir) {
		v.invalid(r.Path.Child("configDir"), r.ConfigDir, "must be an absolute path")
	}
	v.check(r.Path.Child("replicas"), r.Size(), utilvalidation.IsInRange(int(r.Size()), 0, maxServers))
	v.port(r.Path.Child("rpcPort"), r.RPC())
	v.port(r.Path.Child("httpPort"), r.HTTP())
	if r.RPC() == r.HTTP() {
		v.invalid(r.Path.Child("httpPort"), r.HTTP(), "must differ from rpcPort")
	}
	if class := r.PriorityClassName; class != "" {
		v.check(r.Path.Child("priorityClassName"), class, utilvalidation.IsDNS1123Subdomain(class))
	}
	v.add(metavalidation.ValidateLabels(r.Labels, r.Path.Child("labels"))...)
	v.add(apivalidation.ValidateAnnotations(r.Annotations, r.Path.Child("annotations"))...)
	for _, key := range []string{server.ReleasedLabel, server.ForceAnnotation} {
		if r.Labels[key] != "" || r.Annotations[key] != "" {
			v.invalid(r.Path, key, "would leave every server unprotected; it is for single pods")
		}
	}
	for i, mount := range r.VolumeMounts {
		if strings.Contains(mount.MountPath, ",") {
			v.invalid(r.Path.Child("volumeMounts").Index(i).Child("mountPath"), mount.MountPath, noCommas)
		}
	}
}

// volumes checks that the user's volumes and host paths clash neither with each other nor with keelson's volumes.
func (v *validator) volumes(r Role) {
	names := sets.New(workload.ConfigVolume, coordinator.ExcludeVolume)
	for i, volume := range r.Volumes {
		if names.Has(volume.Name) {
			v.invalid(r.Path.Child("volumes").Index(i).Child("name"), volume.Name, "is taken by another volume")
		}
		names.Insert(volume.Name)
	}

	mountPaths := sets.New(path.Clean(r.ConfigDir))
	for _, onHost := range slices.Sorted(maps.Keys(r.HostPathMounts)) {
		entry := r.Path.Child("hostPathMounts").Key(onHost)
		name := workload.HostVolumeName(onHost)
		if !path.IsAbs(onHost) || len(utilvalidation.IsDNS1123Label(name)) > 0 {
			v.invalid(entry, onHost, fmt.Sprintf("must be an absolute path that gives a valid volume name, which %q is not", name))
		}
		if names.Has(name) {
			v.invalid(entry, onHost, fmt.Sprintf("gives the volume name %q, which is taken", name))
		}
		names.Insert(name)

		inPod := r.HostPathMounts[onHost]
		mountPath := path.Clean(inPod)
		if !path.IsAbs(inPod) || mountPath == "/" || mountPaths.Has(mountPath) {
			v.invalid(entry, inPod, "must be an absolute path in the container that nothing else is mounted at")
		}
		if strings.Contains(inPod, ",") {
			v.invalid(entry, inPod, noCommas)
		}
		mountPaths.Insert(mountPath)
	}
	if r.LogHostPath != "" && r.HostPathMounts[r.LogHostPath] == "" {
		v.invalid(r.Path.Child("logHostPath"), r.LogHostPath, "must be a key of hostPathMounts")
	}
}
