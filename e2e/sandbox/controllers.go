package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/dynamic"
	kubeinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/scale"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/certificates/rootcacertpublisher"
	"k8s.io/kubernetes/pkg/controller/daemon"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/disruption"
	"k8s.io/kubernetes/pkg/controller/endpointslice"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/job"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	"k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/controller/statefulset"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"github.com/keelson-io/keelson/e2e/sandbox/kubelet"
	"github.com/keelson-io/keelson/e2e/sandbox/standin"
	"github.com/keelson-io/keelson/modules/platform/informers"
)

const (
	controllerWorkers    = 5
	maxEndpointsPerSlice = 100
)

type controller interface {
	Run(ctx context.Context, workers int)
}

// startControllers runs upstream's controllers and scheduler, and our kubelets.
func (s *sandbox) startControllers(ctx context.Context, creds *credentials) error {
	cfg, err := creds.client(user.KubeControllerManager)
	if err != nil {
		return err
	}
	protobuf := rest.CopyConfig(cfg)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	kube, err := kubernetes.NewForConfig(protobuf)
	if err != nil {
		return err
	}
	meta, err := metadata.NewForConfig(cfg)
	if err != nil {
		return err
	}
	factory := kubeinformers.NewSharedInformerFactory(kube, 0)
	allInformers := informerfactory.NewInformerFactory(factory, metadatainformer.NewSharedInformerFactory(meta, 0))
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kube.Discovery()))

	controllers, err := newWorkloadControllers(s.life, kube, factory)
	if err != nil {
		return err
	}
	scales, err := scale.NewForConfig(rest.CopyConfig(cfg), mapper,
		dynamic.LegacyAPIPathResolverFunc, scale.NewDiscoveryScaleKindResolver(kube.Discovery()))
	if err != nil {
		return err
	}
	core := factory.Core().V1()
	apps := factory.Apps().V1()
	accounts, err := serviceaccount.NewServiceAccountsController(klog.FromContext(s.life),
		core.ServiceAccounts(), core.Namespaces(), kube, serviceaccount.DefaultServiceAccountsControllerOptions())
	if err != nil {
		return err
	}
	namespaces := namespace.NewNamespaceController(s.life, kube, meta,
		kube.Discovery().ServerPreferredNamespacedResources, core.Namespaces(), time.Minute, corev1.FinalizerKubernetes)
	budgets := disruption.NewDisruptionController(s.life, core.Pods(), factory.Policy().V1().PodDisruptionBudgets(),
		core.ReplicationControllers(), apps.ReplicaSets(), apps.Deployments(), apps.StatefulSets(),
		kube, mapper, scales, kube.Discovery())
	controllers = append(controllers, accounts, namespaces, budgets)
	if s.RealNodes {
		// Real pods mount the cluster's CA, and are found by their Service's endpoints.
		rootCA, err := rootcacertpublisher.NewPublisher(core.ConfigMaps(), core.Namespaces(), kube, creds.authority.Cert)
		if err != nil {
			return err
		}
		endpoints := endpointslice.NewController(s.life, core.Pods(), core.Services(), core.Nodes(),
			factory.Discovery().V1().EndpointSlices(), maxEndpointsPerSlice, kube, 0)
		controllers = append(controllers, rootCA, endpoints)
	}
	informersStarted := make(chan struct{})
	garbage, err := garbagecollector.NewGarbageCollector(s.life, kube, meta, mapper,
		garbagecollector.DefaultIgnoredResources(), allInformers, informersStarted)
	if err != nil {
		return err
	}
	kubelets, err := kubelet.New(s.life, s.Options.Options, cfg, factory, s.uniffleRuntime(kube), s.replicas)
	if err != nil {
		return err
	}
	s.services.Store(&services{
		services:    core.Services().Lister(),
		deployments: apps.Deployments().Lister(),
		configMaps:  core.ConfigMaps().Lister(),
	})

	allInformers.Start(s.life.Done())
	close(informersStarted)
	for _, c := range controllers {
		go c.Run(s.life, controllerWorkers)
	}
	go garbage.Run(s.life, controllerWorkers, time.Minute)
	go garbage.Sync(s.life, kube.Discovery(), 5*time.Second)
	go kubelets.Run(s.life)
	if err := s.startScheduler(ctx, creds); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		if !garbage.IsSynced(logr.Discard()) {
			return errors.New("the garbage collector has not synced")
		}
		// No pod can be created until this ServiceAccount exists.
		_, err := kube.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// newWorkloadControllers returns the controllers that create pods.
func newWorkloadControllers(ctx context.Context, kube kubernetes.Interface, factory kubeinformers.SharedInformerFactory) ([]controller, error) {
	core := factory.Core().V1()
	apps := factory.Apps().V1()
	deployments, err := deployment.NewDeploymentController(ctx, apps.Deployments(), apps.ReplicaSets(), core.Pods(), kube)
	if err != nil {
		return nil, err
	}
	daemonSets, err := daemon.NewDaemonSetsController(ctx, apps.DaemonSets(), apps.ControllerRevisions(),
		core.Pods(), core.Nodes(), kube, flowcontrol.NewBackOff(time.Second, time.Minute))
	if err != nil {
		return nil, err
	}
	jobs, err := job.NewController(ctx, kube, core.Pods(), factory.Batch().V1().Jobs(), nil, nil)
	if err != nil {
		return nil, err
	}
	replicaSets := replicaset.NewReplicaSetController(ctx, apps.ReplicaSets(), core.Pods(), kube, replicaset.BurstReplicas)
	statefulSets := statefulset.NewStatefulSetController(ctx, core.Pods(), apps.StatefulSets(),
		core.PersistentVolumeClaims(), apps.ControllerRevisions(), kube)
	return []controller{deployments, daemonSets, jobs, replicaSets, statefulSets}, nil
}

func (s *sandbox) uniffleRuntime(kube kubernetes.Interface) kubelet.Supervisor {
	if s.Uniffle != nil {
		return s.Uniffle(kube)
	}
	return standin.New(s.life, kube)
}

// startScheduler uses kube-scheduler's own name, as webhooks treat its requests differently from the controllers'.
func (s *sandbox) startScheduler(ctx context.Context, creds *credentials) error {
	cfg, err := creds.client(user.KubeScheduler)
	if err != nil {
		return err
	}
	cfg.ContentType = runtime.ContentTypeProtobuf
	kube, err := kubernetes.NewForConfig(cfg)
	if err != nil {
		return err
	}
	factory := kubeinformers.NewSharedInformerFactory(kube, 0)
	factory.InformerFor(&corev1.Pod{}, func(kubernetes.Interface, time.Duration) toolscache.SharedIndexInformer {
		pods := scheduler.NewInformerFactory(kube, 0, nil).Core().V1().Pods().Informer()
		return informers.SplitReplacements{SharedIndexInformer: pods}
	})
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: kube.EventsV1()})
	sched, err := scheduler.New(s.life, kube, factory, nil, profile.NewRecorderFactory(broadcaster))
	if err != nil {
		return err
	}
	factory.Start(s.life.Done())
	factory.WaitForCacheSync(ctx.Done())
	if err := sched.WaitForHandlersSync(ctx); err != nil {
		return err
	}
	if err := broadcaster.StartRecordingToSinkWithContext(s.life); err != nil {
		return err
	}
	go sched.Run(s.life)
	return nil
}
