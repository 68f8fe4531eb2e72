package workload

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

type hostPath struct {
	volume, onHost, inPod string
	logs                  bool
}

type hostPaths []hostPath

// HostVolumeName names the volume of a host path.
func HostVolumeName(onHost string) string {
	return strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(onHost, "/"), "/"), "/", "-")
}

// DataDir is where shuffle data goes under a mount.
func DataDir(mount string) string { return strings.TrimSuffix(mount, "/") + "/rssdata" }

func hostPathsOf(r Role) (all hostPaths) {
	for _, onHost := range slices.Sorted(maps.Keys(r.HostPathMounts)) {
		h := hostPath{
			volume: HostVolumeName(onHost),
			onHost: onHost,
			inPod:  r.HostPathMounts[onHost],
			logs:   onHost == r.LogHostPath,
		}
		if h.logs {
			h.onHost = path.Join(onHost, r.Workload)
		}
		all = append(all, h)
	}
	return all
}

func (all hostPaths) volumes() (volumes []corev1.Volume) {
	for _, h := range all {
		volumes = append(volumes, corev1.Volume{Name: h.volume, VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: h.onHost, Type: new(corev1.HostPathDirectoryOrCreate)},
		}})
	}
	return volumes
}

func (all hostPaths) mounts() (mounts []corev1.VolumeMount) {
	for _, h := range all {
		mounts = append(mounts, corev1.VolumeMount{Name: h.volume, MountPath: h.inPod})
	}
	return mounts
}

func (all hostPaths) script(command func(hostPath) string) string {
	commands := make([]string, len(all))
	for i, h := range all {
		commands[i] = command(h)
	}
	return strings.Join(commands, ";")
}

// quoted keeps a path from being read as shell code or as an option.
func quoted(inPod string) string { return shellescape.Quote(path.Join("/", inPod)) }

func (all hostPaths) cleanUp() *corev1.Lifecycle {
	if len(all) == 0 {
		return nil
	}
	script := all.script(func(h hostPath) string { return "rm -rf " + quoted(DataDir(h.inPod)) + "/*" })
	return preStop(script)
}

// initContainers hand the host's directories, which the kubelet makes as root, to the pod's user.
func (all hostPaths) initContainers(r Role) []corev1.Container {
	if len(all) == 0 || r.SecurityContext == nil || r.SecurityContext.FSGroup == nil {
		return nil
	}
	container := func(name string, paths hostPaths, command func(hostPath) string) corev1.Container {
		return corev1.Container{
			Name:            name,
			Image:           cmp.Or(r.InitContainerImage, "busybox:latest"),
			ImagePullPolicy: corev1.PullIfNotPresent,
			// The kubelet would expand $(NAME) in a path, and turns $$ into $.
			Command:      []string{"sh", "-c", strings.ReplaceAll(paths.script(command), "$", "$$")},
			Resources:    r.Resources,
			VolumeMounts: paths.mounts(),
			SecurityContext: &corev1.SecurityContext{
				RunAsUser:                new(int64(0)),
				RunAsNonRoot:             new(false),
				AllowPrivilegeEscalation: new(false),
			},
		}
	}
	containers := []corev1.Container{container("init-data-dir", all, func(h hostPath) string {
		user := ptr.Deref(r.SecurityContext.RunAsUser, 0)
		return fmt.Sprintf("chown -R %d:%d %s", user, *r.SecurityContext.FSGroup, quoted(h.inPod))
	})}
	if i := slices.IndexFunc(all, func(h hostPath) bool { return h.logs }); i >= 0 {
		containers = append(containers, container("init-log-dir", all[i:i+1], func(h hostPath) string {
			return fmt.Sprintf("mkdir -p %[1]s && chmod -R 777 %[1]s", quoted(h.inPod))
		}))
	}
	return containers
}
