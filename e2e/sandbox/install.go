package sandbox

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/endpointslice"
	coredefaults "k8s.io/kubernetes/pkg/apis/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/deploy"
	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
)

// peerCRDs are generated from the Go types of the projects that keelson works with.
//
//go:embed crds
var peerCRDs embed.FS

// installed is what of the manifest the webhook resolver needs.
type installed struct {
	kube       kubernetes.Interface
	deployment *appsv1.Deployment
	port       int
}

// install applies the CRDs and the manifest, and writes the daemon's files.
func (s *sandbox) install(ctx context.Context, admin *rest.Config) error {
	c, clientErr := client.New(admin, client.Options{})
	kube, kubeErr := kubernetes.NewForConfig(admin)
	objects, manifestErr := manifest.Parse(s.Manifest)
	if err := errors.Join(clientErr, kubeErr, manifestErr); err != nil {
		return err
	}
	if s.CRDs {
		if err := installCRDs(ctx, c); err != nil {
			return err
		}
	}
	in := &installed{kube: kube}
	for _, obj := range objects {
		if err := s.adapt(obj, in); err != nil {
			return fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		if err := manifest.Apply(ctx, c, obj); err != nil {
			return err
		}
	}
	if in.deployment == nil {
		return errors.New("the manifest has no Deployment")
	}
	s.installed.Store(in)
	token, err := kube.CoreV1().ServiceAccounts(in.deployment.Namespace).CreateToken(ctx, in.deployment.Spec.Template.Spec.ServiceAccountName,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(365 * 24 * 3600))}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	account := rest.AnonymousClientConfig(admin)
	account.BearerToken = token.Status.Token
	return writeKubeconfig(filepath.Join(s.Dir, daemon.Kubeconfig), account)
}

// adapt puts our configuration in the manifest's ConfigMap, and scales its
// Deployment to nothing, since a child process takes the pods' place.
func (s *sandbox) adapt(obj *unstructured.Unstructured, in *installed) error {
	switch obj.GetKind() {
	case "Deployment":
		in.deployment = &appsv1.Deployment{}
		return errors.Join(runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, in.deployment),
			unstructured.SetNestedField(obj.Object, int64(0), "spec", "replicas"))
	case "ConfigMap":
		cfg := *s.Config
		// The sandbox reads the daemon's ports from its log.
		cfg.Namespace, cfg.Log.Format = obj.GetNamespace(), "json"
		_, port, _ := net.SplitHostPort(cfg.Webhook.BindAddress)
		in.port, _ = strconv.Atoi(port)
		text, err := yaml.Marshal(cfg)
		return errors.Join(err, unstructured.SetNestedField(obj.Object, string(text), "data", "config.yaml"),
			os.WriteFile(filepath.Join(s.Dir, daemon.Config), text, 0o600))
	default:
		return nil
	}
}

func installCRDs(ctx context.Context, c client.Client) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, files := range []fs.FS{deploy.Files, peerCRDs} {
		crds, err := manifest.Read(files, "crds/*.yaml")
		if err != nil {
			return err
		}
		for _, crd := range crds {
			group.Go(func() error { return manifest.InstallCRD(ctx, c, crd) })
		}
	}
	return group.Wait()
}

// webhookService checks that a Service exists and leads to the daemon's webhook port.
func (s *sandbox) webhookService(namespace, name string, port int32) error {
	in := s.installed.Load()
	if in == nil || namespace != in.deployment.Namespace {
		return fmt.Errorf("the sandbox routes only to keelson, not to service %s/%s", namespace, name)
	}
	service, err := in.kube.CoreV1().Services(namespace).Get(s.life, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	template := in.deployment.Spec.Template.DeepCopy()
	pod := &corev1.Pod{Spec: template.Spec}
	coredefaults.SetObjectDefaults_Pod(pod)
	selects := len(service.Spec.Selector) > 0 && labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(template.Labels))
	if !selects || !slices.ContainsFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		target, err := endpointslice.FindPort(pod, &p)
		return p.Port == port && err == nil && target == in.port
	}) {
		return fmt.Errorf("port %d of service %s does not lead to keelson's webhook port", port, name)
	}
	return nil
}
