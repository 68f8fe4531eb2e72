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
	"k8s.io/kubernetes/pkg/controller/daemon"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/disruption"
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

const controllerWorkers = 5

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
	kube, kubeErr := kubernetes.NewForConfig(protobuf)
	meta, metaErr := metadata.NewForConfig(cfg)
	if err := errors.Join(kubeErr, metaErr); err != nil {
		return err
	}
	life, factory := s.life, kubeinformers.NewSharedInformerFactory(kube, 0)
	core, apps := factory.Core().V1(), factory.Apps().V1()
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(kube.Discovery()))
	all, started := informerfactory.NewInformerFactory(factory, metadatainformer.NewSharedInformerFactory(meta, 0)), make(chan struct{})

	scales, scaleErr := scale.NewForConfig(rest.CopyConfig(cfg), mapper, dynamic.LegacyAPIPathResolverFunc, scale.NewDiscoveryScaleKindResolver(kube.Discovery()))
	deployments, deploymentErr := deployment.NewDeploymentController(life, apps.Deployments(), apps.ReplicaSets(), core.Pods(), kube)
	daemonSets, daemonErr := daemon.NewDaemonSetsController(life, apps.DaemonSets(), apps.ControllerRevisions(), core.Pods(), core.Nodes(), kube,
		flowcontrol.NewBackOff(time.Second, time.Minute))
	accounts, accountErr := serviceaccount.NewServiceAccountsController(klog.FromContext(life), core.ServiceAccounts(), core.Namespaces(), kube,
		serviceaccount.DefaultServiceAccountsControllerOptions())
	garbage, garbageErr := garbagecollector.NewGarbageCollector(life, kube, meta, mapper, garbagecollector.DefaultIgnoredResources(), all, started)
	jobs, jobErr := job.NewController(life, kube, core.Pods(), factory.Batch().V1().Jobs(), nil, nil)
	var uniffle kubelet.Supervisor
	if s.Uniffle != nil {
		uniffle = s.Uniffle(kube)
	} else {
		uniffle = standin.New(life, kube)
	}
	kubelets, kubeletErr := kubelet.New(life, s.Options.Options, cfg, factory, uniffle, s.replicas)
	if err := errors.Join(scaleErr, deploymentErr, daemonErr, accountErr, garbageErr, jobErr, kubeletErr); err != nil {
		return err
	}
	controllers := []controller{
		deployments, daemonSets, accounts, jobs,
		replicaset.NewReplicaSetController(life, apps.ReplicaSets(), core.Pods(), kube, replicaset.BurstReplicas),
		statefulset.NewStatefulSetController(life, core.Pods(), apps.StatefulSets(), core.PersistentVolumeClaims(), apps.ControllerRevisions(), kube),
		namespace.NewNamespaceController(life, kube, meta, kube.Discovery().ServerPreferredNamespacedResources, core.Namespaces(), time.Minute, corev1.FinalizerKubernetes),
		disruption.NewDisruptionController(life, core.Pods(), factory.Policy().V1().PodDisruptionBudgets(), core.ReplicationControllers(),
			apps.ReplicaSets(), apps.Deployments(), apps.StatefulSets(), kube, mapper, scales, kube.Discovery()),
	}
	s.services.Store(&services{core.Services().Lister(), apps.Deployments().Lister(), core.ConfigMaps().Lister()})
	all.Start(life.Done())
	close(started)
	for _, c := range controllers {
		go c.Run(life, controllerWorkers)
	}
	go garbage.Run(life, controllerWorkers, time.Minute)
	go garbage.Sync(life, kube.Discovery(), 5*time.Second)
	go kubelets.Run(life)
	if err := s.startScheduler(ctx, creds); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		if !garbage.IsSynced(logr.Discard()) {
			return errors.New("the garbage collector has not synced")
		}
		// No pod can be made without it.
		_, err := kube.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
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
		return informers.SplitReplacements{SharedIndexInformer: scheduler.NewInformerFactory(kube, 0, nil).Core().V1().Pods().Informer()}
	})
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: kube.EventsV1()})
	sched, err := scheduler.New(s.life, kube, factory, nil, profile.NewRecorderFactory(broadcaster))
	if err != nil {
		return err
	}
	factory.Start(s.life.Done())
	factory.WaitForCacheSync(ctx.Done())
	if err := errors.Join(sched.WaitForHandlersSync(ctx), broadcaster.StartRecordingToSinkWithContext(s.life)); err != nil {
		return err
	}
	go sched.Run(s.life)
	return nil
}
