package command

import (
	"context"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/scaleup"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// Uninstall removes the placeholders. It lists the workloads whose next pods would wait for ever without keelson.
func Uninstall(ctx context.Context, cluster module.Cluster, cfg settings.Scheduler, plan *module.Plan) error {
	var placeholders corev1.PodList
	err := cluster.List(ctx, &placeholders, client.InNamespace(cluster.Config.Namespace), client.HasLabels{scaleup.PlaceholderLabel})
	if err != nil {
		return err
	}
	for i := range placeholders.Items {
		plan.Delete(cluster, "placeholder Pod", &placeholders.Items[i])
	}
	// A configuration with bad profiles must not prevent an uninstall.
	schedulers := []string{kubescheduler.DefaultProfile}
	if profiles, err := kubescheduler.NewProfiles(cfg); err == nil {
		schedulers = slices.Sorted(maps.Keys(profiles.Scoring))
	}
	for _, scheduler := range schedulers {
		withPods, err := workloadsWithPods(ctx, cluster, scheduler)
		if err != nil {
			return err
		}
		withTemplates, err := workloadsWithTemplates(ctx, cluster, scheduler)
		if err != nil {
			return err
		}
		for _, workload := range sets.List(withPods.Union(withTemplates)) {
			plan.Obstacles = append(plan.Obstacles, workload+" asks for scheduler "+scheduler)
		}
	}
	return nil
}

// workloadsWithPods names the owners of the pods that ask for the scheduler.
func workloadsWithPods(ctx context.Context, cluster module.Cluster, scheduler string) (sets.Set[string], error) {
	var pods corev1.PodList
	selector := fields.AndSelectors(informers.UnfinishedPods(), fields.OneTermEqualSelector("spec.schedulerName", scheduler))
	if err := cluster.List(ctx, &pods, client.MatchingFieldsSelector{Selector: selector}); err != nil {
		return nil, err
	}
	found := sets.New[string]()
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			found.Insert(workloadOf(&pod))
		}
	}
	return found, nil
}

// workloadKind is a kind that has a pod template, and may have no pod at the moment.
type workloadKind struct {
	apiVersion, kind string
	// runsOnce says that an object with no pods has finished, unless it is suspended.
	runsOnce bool
}

func workloadKinds() []workloadKind {
	const spark = "sparkoperator.k8s.io/v1beta2"
	return []workloadKind{
		{apiVersion: "apps/v1", kind: "Deployment"},
		{apiVersion: "apps/v1", kind: "StatefulSet"},
		{apiVersion: "apps/v1", kind: "DaemonSet"},
		{apiVersion: "batch/v1", kind: "CronJob"},
		{apiVersion: "batch/v1", kind: "Job", runsOnce: true},
		{apiVersion: "ray.io/v1", kind: "RayCluster"},
		{apiVersion: "ray.io/v1", kind: "RayService"},
		{apiVersion: "ray.io/v1", kind: "RayJob", runsOnce: true},
		{apiVersion: spark, kind: "ScheduledSparkApplication"},
		{apiVersion: spark, kind: "SparkApplication", runsOnce: true},
	}
}

// workloadsWithTemplates names the workloads whose future pods will ask for the scheduler.
func workloadsWithTemplates(ctx context.Context, cluster module.Cluster, scheduler string) (sets.Set[string], error) {
	found := sets.New[string]()
	for _, workload := range workloadKinds() {
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion(workload.apiVersion)
		list.SetKind(workload.kind + "List")
		if err := cluster.ListOptional(ctx, list); err != nil {
			return nil, err
		}
		for _, obj := range list.Items {
			suspended, _, _ := unstructured.NestedBool(obj.Object, "spec", "suspend")
			makesMorePods := !workload.runsOnce || suspended
			if makesMorePods && namesScheduler(obj.Object["spec"], scheduler) {
				found.Insert(workload.kind + " " + module.NameOf(&obj))
			}
		}
	}
	return found, nil
}

func workloadOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "Pod " + module.NameOf(pod)
	}
	// A Deployment's ReplicaSet is named after it, with the pod template's hash added.
	deployment, hasHash := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	if owner.Kind == "ReplicaSet" && hasHash {
		return "Deployment " + pod.Namespace + "/" + deployment
	}
	return owner.Kind + " " + pod.Namespace + "/" + owner.Name
}

// namesScheduler searches all of a decoded JSON value, because each kind keeps its pod templates in another place.
func namesScheduler(value any, scheduler string) bool {
	children, _ := value.([]any)
	if object, ok := value.(map[string]any); ok {
		if object["schedulerName"] == scheduler {
			return true
		}
		children = slices.Collect(maps.Values(object))
	}
	return slices.ContainsFunc(children, func(child any) bool { return namesScheduler(child, scheduler) })
}
