package shuffle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/duration"
	podsecurity "k8s.io/pod-security-admission/api"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/keelson-io/keelson/modules/module"
	"github.com/keelson-io/keelson/modules/platform/informers"
	"github.com/keelson-io/keelson/modules/shuffle/api/v1alpha1"
	"github.com/keelson-io/keelson/modules/shuffle/server"
)

func serviceKind() schema.GroupVersionKind {
	return v1alpha1.GroupVersion().WithKind("RemoteShuffleService")
}

func alertUpstream(ctx context.Context, in module.Cluster, f *module.Findings) error {
	other, err := (&upstream{live: in, clock: clock.RealClock{}}).look(ctx)
	if obstacle := other.obstacle(); obstacle != nil {
		f.Alertf("%s", obstacle.message)
	}
	return err
}

func status(ctx context.Context, in module.Cluster, _ Settings, f *module.Findings) error {
	var all v1alpha1.RemoteShuffleServiceList
	if in.Lacks(serviceKind()) {
		f.Alertf("waiting for the RemoteShuffleService CRD; apply deploy/crds")
	} else if err := in.List(ctx, &all); err != nil {
		return err
	} else {
		f.Notef("%d service(s)", len(all.Items))
	}
	for _, rss := range all.Items {
		if ready := meta.FindStatusCondition(rss.Status.Conditions, v1alpha1.ConditionReady); ready == nil {
			f.Alertf("%s has not been reconciled", module.NameOf(&rss))
		} else if ready.Status != metav1.ConditionTrue {
			f.Alertf("%s is not Ready: %s", module.NameOf(&rss), ready.Message)
		}
		if rss.Status.WorkingServers < rss.Status.Replicas {
			f.Notef("%s: %d of %d servers take work", module.NameOf(&rss), rss.Status.WorkingServers, rss.Status.Replicas)
		}
		for _, d := range rss.Status.Drains {
			f.Notef("%s/%s has been draining for %s (%s, %s): %s", rss.Namespace, d.Pod, duration.HumanDuration(time.Since(d.Since.Time)), d.Cause, d.Step, d.Message)
		}
	}
	return alertUpstream(ctx, in, f)
}

func preflight(ctx context.Context, in module.Cluster, _ Settings, f *module.Findings) error {
	var all v1alpha1.RemoteShuffleServiceList
	var namespaces corev1.NamespaceList
	crd := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apiextensions.k8s.io/v1", Kind: "CustomResourceDefinition"}}
	if err := errors.Join(in.ListOptional(ctx, &all), in.List(ctx, &namespaces),
		client.IgnoreNotFound(in.Get(ctx, client.ObjectKey{Name: "remoteshuffleservices." + serviceKind().Group}, crd))); err != nil {
		return err
	}
	f.Notef("%d service(s) would be adopted, with no restart", len(all.Items))
	if crd.UID == "" {
		f.Notef("the RemoteShuffleService CRD would be installed")
	} else if crd.Annotations["helm.sh/resource-policy"] != "keep" {
		f.Alertf("the installed CRD is not keelson's, and Helm leaves it so; apply deploy/crds over it, and never delete it")
	}
	var strict []string
	for _, namespace := range namespaces.Items {
		level := podsecurity.Level(namespace.Labels[podsecurity.EnforceLevelLabel])
		if level != "" && level != podsecurity.LevelPrivileged && namespace.Name != in.Config.Namespace {
			strict = append(strict, namespace.Name)
		}
	}
	if len(strict) > 0 {
		f.Notef("Pod Security forbids Uniffle's host network and host paths in %s", module.TruncatedList(strict))
	}
	for _, rss := range all.Items {
		if slices.Contains(strict, rss.Namespace) && needsHost(&rss) {
			f.Alertf("%s needs host access, which Pod Security forbids in its namespace; its pods could not be replaced", module.NameOf(&rss))
		}
	}
	return alertUpstream(ctx, in, f)
}

func needsHost(rss *v1alpha1.RemoteShuffleService) bool {
	for _, role := range roles(rss) {
		if role.OnHostNetwork() || len(role.HostPathMounts) > 0 || slices.ContainsFunc(role.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }) {
			return true
		}
	}
	return false
}

func uninstall(ctx context.Context, in module.Cluster, _ Settings, plan *module.Plan) error {
	var all v1alpha1.RemoteShuffleServiceList
	var budgets policyv1.PodDisruptionBudgetList
	var autoscalers autoscalingv2.HorizontalPodAutoscalerList
	other, err := (&upstream{live: in, clock: clock.RealClock{}}).look(ctx)
	if err = errors.Join(err, in.ListOptional(ctx, &all), in.List(ctx, &budgets, client.HasLabels{informers.ManagedLabel}),
		in.List(ctx, &autoscalers, client.HasLabels{informers.ManagedLabel, server.Label})); err != nil {
		return err
	}
	// With nothing to drain them, the next dip in load would delete servers that hold data.
	for _, autoscaler := range autoscalers.Items {
		plan.Delete(in, "HorizontalPodAutoscaler", &autoscaler)
	}
	for _, budget := range budgets.Items {
		if owner := metav1.GetControllerOf(&budget); owner == nil || owner.Kind == serviceKind().Kind {
			plan.Delete(in, "PodDisruptionBudget", &budget)
		}
	}
	for _, rss := range all.Items {
		var draining []string
		for _, d := range rss.Status.Drains {
			draining = append(draining, d.Pod)
		}
		if len(draining) > 0 {
			plan.Obstacles = append(plan.Obstacles, fmt.Sprintf("%s is draining %s, which nothing would hold back from deletion", module.NameOf(&rss), strings.Join(draining, ", ")))
		}
		// The finalizer has the name that Uniffle's operator gave it.
		if other.controller {
			continue
		}
		if rss.DeletionTimestamp != nil && controllerutil.ContainsFinalizer(&rss, finalizer) {
			plan.Kept = append(plan.Kept, fmt.Sprintf(`the finalizer of %s, which is being deleted. Once no job needs its data, let it go: `+
				`kubectl patch rss %s -n %s --type merge -p '{"metadata":{"finalizers":null}}'`, module.NameOf(&rss), rss.Name, rss.Namespace))
		}
		module.Edit(plan, in, "remove the finalizer of RemoteShuffleService", &rss, func(rss *v1alpha1.RemoteShuffleService) bool {
			return rss.DeletionTimestamp == nil && controllerutil.RemoveFinalizer(rss, finalizer)
		})
	}
	if len(all.Items) > 0 {
		plan.Kept = append(plan.Kept, fmt.Sprintf("%d RemoteShuffleService(s), their servers and their CRD. Deleting the CRD wipes the servers", len(all.Items)))
	}
	return nil
}
