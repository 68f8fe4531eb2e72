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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/scheduler/kubescheduler"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

// Uninstall finds nothing to remove, but the workloads whose next pods would wait for ever.
func Uninstall(ctx context.Context, in module.Cluster, cfg settings.Scheduler, plan *module.Plan) error {
	names := []string{kubescheduler.DefaultProfile}
	if profiles, err := kubescheduler.NewProfiles(cfg); err == nil {
		names = slices.Sorted(maps.Keys(profiles.Scoring))
	}
	for _, name := range names {
		workloads, err := dependents(ctx, in, name)
		if err != nil {
			return err
		}
		for _, workload := range sets.List(workloads) {
			plan.Obstacles = append(plan.Obstacles, workload+" asks for scheduler "+name)
		}
	}
	return nil
}

// dependents goes by pods, and by the templates of the kinds that may have no pod now.
func dependents(ctx context.Context, in module.Cluster, scheduler string) (sets.Set[string], error) {
	var pods corev1.PodList
	asking := fields.AndSelectors(informers.UnfinishedPods(), fields.OneTermEqualSelector("spec.schedulerName", scheduler))
	if err := in.List(ctx, &pods, client.MatchingFieldsSelector{Selector: asking}); err != nil {
		return nil, err
	}
	found := sets.New[string]()
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp == nil {
			found.Insert(workloadOf(&pod))
		}
	}
	const spark = "sparkoperator.k8s.io/v1beta2"
	// These run once, so without pods they count only while they are queued.
	once := map[string]string{"Job": "batch/v1", "RayJob": "ray.io/v1", "SparkApplication": spark}
	for kind, version := range labels.Merge(once, labels.Set{
		"Deployment": "apps/v1", "StatefulSet": "apps/v1", "DaemonSet": "apps/v1", "CronJob": "batch/v1",
		"RayCluster": "ray.io/v1", "RayService": "ray.io/v1", "ScheduledSparkApplication": spark,
	}) {
		all := &unstructured.UnstructuredList{}
		all.SetAPIVersion(version)
		all.SetKind(kind + "List")
		if err := in.ListOptional(ctx, all); err != nil {
			return nil, err
		}
		for _, obj := range all.Items {
			suspended, _, _ := unstructured.NestedBool(obj.Object, "spec", "suspend")
			if (once[kind] == "" || suspended) && namesScheduler(obj.Object["spec"], scheduler) {
				found.Insert(kind + " " + module.NameOf(&obj))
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
	if name, ok := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); ok && owner.Kind == "ReplicaSet" {
		return "Deployment " + pod.Namespace + "/" + name
	}
	return owner.Kind + " " + pod.Namespace + "/" + owner.Name
}

// namesScheduler searches decoded JSON, as each kind keeps its templates elsewhere.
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
