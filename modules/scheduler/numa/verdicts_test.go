package numa

import (
	"slices"
	"testing"

	"github.com/kubewharf/katalyst-api/pkg/consts"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/settings"
)

func with(pod *corev1.Pod, edit func(*corev1.PodSpec)) *corev1.Pod {
	edit(&pod.Spec)
	return pod
}

func TestVerdictsAreTheKubelets(t *testing.T) {
	overhead := func(s *corev1.PodSpec) {
		s.Overhead = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m")}
	}
	podLevel := func(s *corev1.PodSpec) { s.Resources = &s.Containers[0].Resources }
	bestEffort := func(s *corev1.PodSpec) {
		gpus := corev1.ResourceList{shapes.GPU: resource.MustParse("2")}
		s.Containers[0].Resources = corev1.ResourceRequirements{Limits: gpus, Requests: gpus}
	}
	gpus, many := []string{"4 gpu=1", "4 gpu=1"}, slices.Repeat([]string{"3/8"}, 64)
	for name, tc := range map[string]struct {
		policy string
		zones  []string
		pod    *corev1.Pod
		why    string // empty if the pod fits
	}{
		"restricted is filtered":                     {restricted, []string{"3/8", "3/8"}, probe("4"), "container c0: it needs 4 cpu (zone 0 has 3, zone 1 has 3 free)"},
		"restricted spans zones that it must":        {restricted, []string{"5/8", "5/8"}, probe("10"), ""},
		"restricted needs one width for everything":  {restricted, gpus, probe("6 gpu=1"), "different numbers of zones"},
		"reserved CPUs count towards the width":      {restricted, []string{"15/15/16", "15/15/16"}, probe("16"), "16 cpu"},
		"best-effort spills":                         {"BestEffortContainerLevel", []string{"3/8", "3/8"}, probe("6"), ""},
		"none still needs the CPUs":                  {"None", []string{"3/8", "3/8"}, probe("7"), "7 cpu"},
		"init containers are fitted":                 {single, []string{"4/8", "4/8"}, probe("init 6", "2"), "init container c0"},
		"init CPUs pin the next container":           {single, []string{"6/32", "32"}, probe("init 1", "26"), "ties it to zone 0"},
		"sidecars add to the app":                    {single, []string{"6/8", "2/8"}, probe("sidecar 4", "4"), "container c1"},
		"sidecars add to the app in pod scope":       {singlePod, []string{"6/8", "2/8"}, probe("sidecar 4", "4"), "the pod: it needs 8 cpu"},
		"containers may take different zones":        {single, []string{"4", "4"}, probe("4", "4"), ""},
		"one fractional container exempts no other":  {single, []string{"4/8", "4/8"}, probe("6", "500m"), "6 cpu"},
		"fractional CPU is not aligned":              {single, []string{"2/8", "2/8"}, probe("2500m"), ""},
		"but its memory is":                          {single, []string{"2 memory=1Gi", "2 memory=1Gi"}, probe("500m memory=2Gi"), "2Gi memory"},
		"hugepages share the memory's zone":          {single, []string{"2 memory=4Gi hugepages-1Gi=0/2Gi", "2 memory=0/4Gi hugepages-1Gi=2Gi"}, probe("1 hugepages-1Gi=1Gi"), "hugepages-1Gi"},
		"overhead is not aligned":                    {singlePod, []string{"4", "4"}, with(probe("4"), overhead), ""},
		"pod-level resources switch off CPU":         {single, gpus, with(probe("6"), podLevel), ""},
		"pod-level resources keep devices aligned":   {single, gpus, with(probe("1 gpu=2"), podLevel), "2 example.com/gpu"},
		"a Burstable pod's devices are aligned":      {single, gpus, shapes.Burstable(probe("1 gpu=2")), "2 example.com/gpu"},
		"a BestEffort pod's devices are aligned":     {single, gpus, with(probe("1"), bestEffort), "2 example.com/gpu"},
		"ephemeral storage never blocks":             {single, []string{"4 ephemeral-storage=1", "4"}, probe("1 ephemeral-storage=1Ti"), ""},
		"nor memory or a device that no zone lists":  {single, []string{"4", "4"}, probe("1 memory=1Ti gpu=9"), ""},
		"sparse zone ids":                            {single, []string{"0:2", "2:3"}, probe("4"), "zone 0 has 2, zone 2 has 3"},
		"unsorted zone ids go lowest first":          {single, []string{"1:4", "0:6"}, probe("4", "6"), "zone 0 has 2, zone 1 has 4"},
		"64 zones, of which the last fits":           {single, append(slices.Clone(many[1:]), "8"), probe("8"), ""},
		"64 zones, with too many sets to search all": {restricted, many, probe("200"), "too many ways"},
	} {
		t.Run(name, func(t *testing.T) {
			if r := newRig(t).report(nrtOf(tc.policy, tc.zones...)); tc.why == "" {
				r.fits(tc.pod)
			} else {
				r.refuses(tc.pod, tc.why)
			}
		})
	}
}

func TestOnlyAPodThatFitsTheEmptyNodeInvitesPreemption(t *testing.T) {
	r := newRig(t).report(nrtOf(single, "2/8", "2/8"))
	for cpus, want := range map[string]fwk.Code{"8": fwk.Unschedulable, "9": fwk.UnschedulableAndUnresolvable} {
		if got := r.refuses(probe(cpus), "cpu").Code(); got != want {
			t.Errorf("%s CPUs get %s, want %s", cpus, got, want)
		}
	}
}

func TestUnreportedKubeletSettingsApplyToTheSelectedNodes(t *testing.T) {
	with := func(kubelet settings.Kubelet) *rig {
		return newRig(t, func(args *settings.NUMA) { args.Kubelets = []settings.Kubelet{kubelet} }).report(nrtOf(single, "8 memory=1Gi", "8 memory=1Gi"))
	}
	with(settings.Kubelet{NodeSelector: "pool=a", FullPCPUsOnly: true, ThreadsPerCore: 2}).refuses(probe("3"), "full-pcpus-only")
	with(settings.Kubelet{NodeSelector: "pool=a", FullPCPUsOnly: true, ThreadsPerCore: 2}).fits(probe("4"))
	with(settings.Kubelet{NodeSelector: "pool=b", FullPCPUsOnly: true, ThreadsPerCore: 2}).fits(probe("3"))
	with(settings.Kubelet{MemoryManagerPolicy: "None"}).fits(probe("1 memory=2Gi"))
	with(settings.Kubelet{CPUManagerPolicy: "none"}).fits(probe("12"))
}

func TestDynamicPolicy(t *testing.T) {
	two, four := []string{"8 memory=8Gi", "8 memory=8Gi"}, slices.Repeat([]string{"8 memory=8Gi"}, 4)
	t.Run("only binding pods are aligned, and by their main container", func(t *testing.T) {
		r := newRig(t).katalyst(single, two)
		r.fits(probe("12"))
		r.refuses(binding(probe("12"), false), "12 cpu")
		pod := binding(probe("12", "2500m"), false)
		pod.Annotations["kubernetes.io/main-container-name"] = "c1"
		r.fits(pod)
		pod = binding(probe("12"), false)
		pod.Annotations[consts.PodAnnotationMemoryEnhancementKey] = `{"numa_binding":true}`
		r.refuses(pod, "dedicated_cores pod without numa_binding")
	})
	t.Run("pod scope sums the containers", func(t *testing.T) {
		newRig(t).katalyst("NumericPodLevel", two).refuses(binding(probe("5", "5"), false), "the pod: it needs 10 cpu")
	})
	t.Run("a zone with a bound shared_cores pod is not idle", func(t *testing.T) {
		r := newRig(t)
		shared := shapes.Burstable(shapes.Pod("shared", "1"))
		r.start(shared)
		r.katalyst(single, two, granted(shared, 0, "1")).bind(binding(shapes.Pod("first", "1"), true))
		r.refuses(binding(probe("1"), true), "idle zones")
		r.fits(binding(probe("1"), true), r.evicting(shared))
	})
	t.Run("an exclusive pod that spans zones reserves those whole, and only those", func(t *testing.T) {
		r := newRig(t).katalyst(numeric, four)
		r.bind(binding(shapes.Pod("wide", "9"), true))
		r.refuses(binding(probe("9"), false), "zone 0 has 0, zone 1 has 0, zone 2 has 8, zone 3 has 8")
		r.fits(binding(probe("16"), true))
	})
	t.Run("an exclusive pod keeps to one socket", func(t *testing.T) {
		r := newRig(t)
		a := shapes.Pod("a", "1")
		b := shapes.Pod("b", "1")
		r.start(a)
		r.start(b)
		r.katalyst(numeric, four, granted(a, 0, "1"), granted(b, 3, "1")).refuses(binding(probe("9"), true), "idle zones")
	})
	t.Run("verdicts do not vary with uneven zones or three aligned resources", func(t *testing.T) {
		for range 50 {
			r := newRig(t, func(args *settings.NUMA) { args.AlignedResources = append(args.AlignedResources, shapes.GPU) })
			r.katalyst(numeric, []string{"4 memory=16Gi", "12 memory=4Gi gpu=1", "8 memory=8Gi gpu=2", "8 memory=8Gi gpu=1"})
			r.bind(binding(shapes.Pod("first", "13 memory=10Gi gpu=2"), true))
			r.refuses(binding(probe("13"), false), "zone 0 has 4, zone 1 has 12, zone 2 has 0, zone 3 has 0")
		}
	})
	t.Run("an unaligned device need only be on the node", func(t *testing.T) {
		r := newRig(t).katalyst(numeric, []string{"8 gpu=1", "8 gpu=1"})
		r.fits(binding(probe("2 gpu=2"), false))
		r.refuses(binding(probe("2 gpu=3"), false), "3 example.com/gpu")
	})
}
