// Package volumes projects ConfigMaps into a pod with a kubelet's timing: when the pod is edited, and otherwise once a minute.
package volumes

import (
	"context"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

const syncPeriod = time.Minute

// Files maps paths in a pod's main container to their text.
type Files map[string]string

// Projection is the ConfigMap volumes of one pod.
type Projection struct {
	kube kubernetes.Interface

	mu  sync.Mutex
	pod *corev1.Pod
	// versions[0] is what the container sees. The others are on their way, in order.
	versions []version
}

type version struct {
	files Files
	taken time.Time
}

// Mount reads the pod's ConfigMaps, and refreshes them until ctx ends.
func Mount(ctx context.Context, kube kubernetes.Interface, pod *corev1.Pod) (*Projection, error) {
	p := &Projection{kube: kube, pod: pod}
	if err := p.refresh(ctx, pod); err != nil {
		return nil, err
	}
	go func() {
		ticks := time.Tick(syncPeriod)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				// A kubelet keeps the old files if it cannot get new ones.
				_ = p.refresh(ctx, pod)
			}
		}
	}()
	return p, nil
}

// PodChanged refreshes the files if the pod's annotations were edited.
func (p *Projection) PodChanged(ctx context.Context, pod *corev1.Pod) {
	p.mu.Lock()
	edited := !maps.Equal(pod.Annotations, p.pod.Annotations)
	p.pod = pod
	p.mu.Unlock()
	if edited {
		_ = p.refresh(ctx, pod)
	}
}

// Files returns what the container sees now.
func (p *Projection) Files() Files {
	p.mu.Lock()
	defer p.mu.Unlock()
	lag, _ := time.ParseDuration(p.pod.Annotations[knobs.VolumeLag])
	for len(p.versions) > 1 && time.Since(p.versions[1].taken) >= lag {
		p.versions = p.versions[1:]
	}
	return p.versions[0].files
}

func (p *Projection) refresh(ctx context.Context, pod *corev1.Pod) error {
	files := Files{}
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.ConfigMap != nil })
		if i < 0 {
			continue
		}
		configMap, err := p.kube.CoreV1().ConfigMaps(pod.Namespace).Get(ctx, pod.Spec.Volumes[i].ConfigMap.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for key, text := range configMap.Data {
			files[path.Join(mount.MountPath, key)] = text
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.versions) == 0 || !maps.Equal(files, p.versions[len(p.versions)-1].files) {
		p.versions = append(p.versions, version{files: files, taken: time.Now()})
	}
	return nil
}
