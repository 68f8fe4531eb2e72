package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	apiversion "k8s.io/apimachinery/pkg/version"
	genericserver "k8s.io/apiserver/pkg/server"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/compatibility"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/keelson-io/keelson/e2e/sandbox/daemon"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
)

func (s *sandbox) startAPIServer(ctx context.Context, etcd string) (*credentials, error) {
	host, port := "127.0.0.1", "0"
	if s.RealNodes {
		host, port = knobs.ServiceAddress, "443"
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, err
	}
	creds := &credentials{host: "https://" + listener.Addr().String()}
	flags, err := creds.writeServerFiles(s.ws.private)
	if err != nil {
		return nil, err
	}
	flags = append(flags,
		"--etcd-servers="+etcd,
		"--bind-address="+host,
		"--advertise-address="+host,
		fmt.Sprint("--secure-port=", listener.Addr().(*net.TCPAddr).Port),
		"--endpoint-reconciler-type=none",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--authorization-mode=Node,RBAC",
		"--allow-privileged",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		// These add taints and finalizers that only controllers we do not run would remove.
		"--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection",
	)
	if s.RealNodes {
		flags = append(flags,
			"--enable-admission-plugins=NodeRestriction",
			"--kubelet-preferred-address-types=InternalIP",
			// This sends a webhook's requests straight to its pods.
			"--enable-aggregator-routing",
		)
	}
	if !s.StreamLists {
		flags = append(flags, "--feature-gates=WatchList=false")
	}
	if s.PodGroups {
		flags = append(flags,
			"--feature-gates=GenericWorkload=true",
			"--runtime-config=scheduling.k8s.io/v1beta1=true",
			"--disable-admission-plugins=PodGroupProtection",
		)
	}
	admin, err := creds.client("admin")
	if err != nil {
		return nil, err
	}
	kube, err := kubernetes.NewForConfig(admin)
	if err != nil {
		return nil, err
	}
	ready := func(ctx context.Context) error { return kube.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() }
	if s.APIServer != "" {
		// The other process needs the port.
		_ = listener.Close()
		if err := s.execAPIServer(flags); err != nil {
			return nil, err
		}
		return creds, await(ctx, ready)
	}
	if !s.RealNodes {
		app.SetServiceResolverForTests(&resolver{dir: filepath.Join(s.Dir, daemon.Endpoints), services: &s.services})
	}
	first := newKillableListener(listener)
	stop, err := s.embedAPIServer(first, flags)
	if err != nil {
		return nil, err
	}
	go s.restartOnRequest(first, flags, stop, ready)
	return creds, await(ctx, ready)
}

// await retries until check passes, and returns its last error if it never does.
func await(ctx context.Context, check func(context.Context) error) (err error) {
	timeout := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
		err = check(ctx)
		return err == nil, nil
	})
	return errors.Join(timeout, err)
}

func (s *sandbox) embedAPIServer(listener net.Listener, flags []string) (stop func(), _ error) {
	if s.KubernetesVersion != "" {
		flags = append(flags, "--emulated-version="+s.KubernetesVersion)
	}
	opts := options.NewServerRunOptions()
	parser := pflag.NewFlagSet("kube-apiserver", pflag.ContinueOnError)
	for _, set := range opts.Flags().FlagSets {
		parser.AddFlagSet(set)
	}
	opts.SecureServing.Listener = listener
	if err := parser.Parse(flags); err != nil {
		return nil, err
	}
	if err := opts.GenericServerRunOptions.ComponentGlobalsRegistry.Set(); err != nil {
		return nil, err
	}
	completed, err := opts.Complete(s.life)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(completed.Validate()...); err != nil {
		return nil, err
	}
	cfg, err := app.NewConfig(completed)
	if err != nil {
		return nil, err
	}
	for _, part := range []*genericserver.Config{
		&cfg.Aggregator.GenericConfig.Config,
		cfg.KubeAPIs.ControlPlane.Generic,
		&cfg.ApiExtensions.GenericConfig.Config,
	} {
		part.EffectiveVersion = releasedVersion{EffectiveVersion: part.EffectiveVersion}
	}
	chain, err := cfg.Complete()
	if err != nil {
		return nil, err
	}
	server, err := app.CreateServerChain(chain)
	if err != nil {
		return nil, err
	}
	prepared, err := server.PrepareRun()
	if err != nil {
		return nil, err
	}
	// The server has no state to save, so only a restart stops it. Otherwise it ends with the process.
	ctx, stop := context.WithCancel(context.WithoutCancel(s.life))
	go func() {
		err := prepared.Run(ctx)
		if ctx.Err() == nil {
			s.fail(fmt.Errorf("the API server stopped: %w", err))
		}
	}()
	return stop, nil
}

// releasedVersion reports the version of Kubernetes that is linked in. Kubernetes' own build sets that version
// at link time. Without it, the server reports a placeholder that kubectl refuses.
type releasedVersion struct{ compatibility.EffectiveVersion }

func (v releasedVersion) Info() *apiversion.Info {
	info := v.EffectiveVersion.Info()
	info.GitCommit = ""
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "k8s.io/kubernetes" {
				info.GitVersion = module.Version
			}
		}
	}
	return info
}

func (s *sandbox) execAPIServer(flags []string) error {
	// The scheduler and controllers in this process must not ask for APIs that the older server lacks.
	if s.KubernetesVersion != "" {
		emulated, err := version.ParseMajorMinor(s.KubernetesVersion)
		if err != nil {
			return err
		}
		if err := utilfeature.DefaultMutableFeatureGate.SetEmulationVersion(emulated); err != nil {
			return err
		}
	}
	cmd := exec.CommandContext(s.life, s.APIServer, flags...)
	cmd.Stderr = s.ws.log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return err
	}
	s.children.Go(func() {
		err := cmd.Wait()
		s.fail(fmt.Errorf("the API server stopped, see %s: %w", s.ws.log.Name(), err))
	})
	return nil
}
