package daemon

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// Launch is a pod's container, made to run on this machine.
type Launch struct{ Args, Env []string }

// Prepare writes the pod's volumes under root, and points every mention of a mount there.
func Prepare(ctx context.Context, kube kubernetes.Interface, pod *corev1.Pod, root, kubeconfig string) (Launch, error) {
	container := pod.Spec.Containers[0]
	var moves []string
	for _, mount := range container.VolumeMounts {
		moves = append(moves, mount.MountPath, filepath.Join(root, mount.MountPath))
	}
	moved := strings.NewReplacer(moves...)
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		files, err := contentOf(ctx, kube, pod.Namespace, pod.Spec.Volumes[i], moved)
		if err != nil {
			return Launch{}, fmt.Errorf("read volume %s: %w", mount.Name, err)
		}
		if err := writeFiles(filepath.Join(root, mount.MountPath), files); err != nil {
			return Launch{}, fmt.Errorf("write volume %s: %w", mount.Name, err)
		}
	}
	launch := Launch{Env: []string{"KUBECONFIG=" + kubeconfig}}
	for _, arg := range container.Args {
		launch.Args = append(launch.Args, moved.Replace(arg))
	}
	for _, env := range container.Env {
		if from := env.ValueFrom; from != nil && from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace" {
			env.Value = pod.Namespace
		}
		launch.Env = append(launch.Env, env.Name+"="+env.Value)
	}
	return launch, nil
}

func writeFiles(dir string, files map[string][]byte) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func contentOf(ctx context.Context, kube kubernetes.Interface, namespace string, volume corev1.Volume, moved *strings.Replacer) (map[string][]byte, error) {
	if volume.Secret != nil {
		secret, err := kube.CoreV1().Secrets(namespace).Get(ctx, volume.Secret.SecretName, metav1.GetOptions{})
		return secret.Data, err
	}
	files := map[string][]byte{}
	if volume.ConfigMap == nil {
		return files, nil
	}
	configMap, err := kube.CoreV1().ConfigMaps(namespace).Get(ctx, volume.ConfigMap.Name, metav1.GetOptions{})
	for name, text := range configMap.Data {
		files[name] = []byte(moved.Replace(text))
	}
	return files, err
}

// Save lets other processes start replicas of the sandbox in dir.
func (l Launch) Save(dir string) error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, Launches, "launch.json"), data, 0o600)
}

// Load reads what Save wrote.
func Load(dir string) (l Launch, _ error) {
	data, err := os.ReadFile(filepath.Join(dir, Launches, "launch.json"))
	if err == nil {
		err = json.Unmarshal(data, &l)
	}
	return l, err
}

// Command returns the container's command. It runs in a process group of its own, so that the terminal's
// Ctrl-C does not reach it, and it is killed if this process dies.
func (l Launch) Command(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, slices.Concat(l.Args, args)...)
	cmd.Env = slices.Concat(os.Environ(), l.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}
