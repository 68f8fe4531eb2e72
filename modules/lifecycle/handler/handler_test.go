package handler

import (
	"slices"
	"testing"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/modules/lifecycle/settings"
)

func TestEachHandlerSelectsOnlyItsOwnPods(t *testing.T) {
	reclaimed := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Annotations: map[string]string{consts.PodAnnotationQoSLevelKey: consts.PodAnnotationQoSLevelReclaimedCores},
	}}
	labelled := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "job"}}}
	plain := &corev1.Pod{}
	for name, tc := range map[string]struct {
		agent settings.Agent
		want  *corev1.Pod
	}{
		AgentHandlerGeneric: {want: reclaimed},
		AgentHandlerNode:    {agent: settings.Agent{EvictSelector: "app=job"}, want: labelled},
	} {
		t.Run(name, func(t *testing.T) {
			handler, err := NewHandlers().GetRegisterAgentHandlerFuncs()[name](tc.agent)
			if err != nil {
				t.Fatal(err)
			}
			item, found := handler.GetEvictionInfo(&corev1.Node{}, []*corev1.Pod{plain, reclaimed, labelled})
			if !found || !slices.Equal(item.Pods, []*corev1.Pod{tc.want}) {
				t.Errorf("it selects %v", item.Pods)
			}
			if item, found := handler.GetEvictionInfo(&corev1.Node{}, []*corev1.Pod{plain}); found {
				t.Errorf("of one plain pod, it selects %v", item.Pods)
			}
		})
	}
}

func TestHandlerNodeSelectsByWhatAPodRequests(t *testing.T) {
	const gpu = "nvidia.com/gpu"
	asking := func(amount string) []corev1.Container {
		return []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{gpu: resource.MustParse(amount)}}}}
	}
	app := &corev1.Pod{Spec: corev1.PodSpec{Containers: asking("1")}}
	initOnly := &corev1.Pod{Spec: corev1.PodSpec{InitContainers: asking("1")}}
	none := &corev1.Pod{Spec: corev1.PodSpec{Containers: asking("0")}}
	handler, err := newNodeAgentHandler(settings.Agent{EvictAfter: &metav1.Duration{}, EvictRequesting: []corev1.ResourceName{gpu}})
	if err != nil {
		t.Fatal(err)
	}
	item, _ := handler.GetEvictionInfo(&corev1.Node{}, []*corev1.Pod{{}, app, initOnly, none})
	if !slices.Equal(item.Pods, []*corev1.Pod{app, initOnly}) {
		t.Errorf("it selects %v", item.Pods)
	}
}

func TestASettingThatAHandlerCannotUseIsNamedByItsPath(t *testing.T) {
	for name, tc := range map[string]struct {
		agent settings.Agent
		want  string
	}{
		"an unknown handler": {
			agent: settings.Agent{Handler: "other"},
			want:  "agents[0].handler",
		},
		"generic with a selector": {
			agent: settings.Agent{Handler: AgentHandlerGeneric, EvictSelector: "app=job"},
			want:  "agents[0].evictSelector",
		},
		"generic with requests": {
			agent: settings.Agent{Handler: AgentHandlerGeneric, EvictRequesting: []corev1.ResourceName{"nvidia.com/gpu"}},
			want:  "agents[0].evictRequesting",
		},
		"node that would evict every pod": {
			agent: settings.Agent{Handler: AgentHandlerNode, EvictAfter: &metav1.Duration{}},
			want:  "agents[0].evictSelector",
		},
	} {
		t.Run(name, func(t *testing.T) {
			errs := NewHandlers().Validate(tc.agent, field.NewPath("agents").Index(0))
			if len(errs) != 1 || errs[0].Field != tc.want {
				t.Errorf("the errors are %v, want one for %s", errs, tc.want)
			}
		})
	}
}
