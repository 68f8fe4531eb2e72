package numa

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-io/keelson/modules/scheduler/numa/numatest/shapes"
)

// nodeHas sets the Node's allocatable amount of one device.
func (r *rig) nodeHas(device corev1.ResourceName, count string) *rig {
	node := r.info.Node().DeepCopy()
	node.Status.Allocatable = corev1.ResourceList{device: resource.MustParse(count)}
	r.SetNode(node)
	return r
}

func TestAGPUThatTheReportLacksIsUnknownWhereZonesMatter(t *testing.T) {
	const gpu = "amd.com/gpu"
	for _, policy := range []string{single, singlePod, restricted} {
		r := newRig(t).report(nrtOf(policy, "8", "8")).nodeHas(gpu, "8")
		r.refuses(probe("1 amd.com/gpu=1"), "amd.com/gpu that its topology report lacks")
		r.refuses(shapes.Burstable(probe("1 amd.com/gpu=1")), "restart the exporter")
		r.fits(probe("4"))
		r.report(nrtOf(policy, "8 amd.com/gpu=4", "8 amd.com/gpu=4")).fits(probe("1 amd.com/gpu=4"))
	}
	newRig(t).report(nrtOf("None", "8", "8")).nodeHas(gpu, "8").fits(probe("1 amd.com/gpu=6"))
	newRig(t).report(nrtOf("BestEffort", "8", "8")).nodeHas(gpu, "8").fits(probe("1 amd.com/gpu=6"))
	newRig(t).report(nrtOf(single, "8")).nodeHas(gpu, "8").fits(probe("1 amd.com/gpu=6"))
	newRig(t).report(nrtOf(single, "8", "8")).nodeHas(shapes.NIC, "8").fits(probe("1 nic=6"))
}

func TestUnderBestEffortAnUnreportedGPUCanMisleadTheMemoryManager(t *testing.T) {
	r := newRig(t).report(nrtOf("BestEffort", "8 memory=16Gi", "8 memory=16Gi")).nodeHas("amd.com/gpu", "8")
	r.refuses(probe("1 amd.com/gpu=1"), "restart the exporter")
	r.fits(shapes.Burstable(probe("1 amd.com/gpu=6")))
}

func TestAFailedDeviceMayBeInAnyZone(t *testing.T) {
	r := newRig(t).report(nrtOf(single, "8 gpu=4", "8 gpu=4"))
	r.nodeHas(shapes.GPU, "7").fits(probe("1 gpu=4"))
	r.nodeHas(shapes.GPU, "6").refuses(probe("1 gpu=4"), "4 example.com/gpu")
	r.fits(probe("1 gpu=3"))
	r.nodeHas(shapes.GPU, "8").fits(probe("1 gpu=4", "1 gpu=4"))
}

func TestTimeSlicedDevicesAreUsedAsFarAsIsCertain(t *testing.T) {
	r := newRig(t).report(nrtOf(restricted, "gpu=1", "gpu=1")).nodeHas(shapes.GPU, "8")
	r.refuses(probe("1 gpu=2"), "restart the exporter")
	for i := range 8 {
		r.bind(shapes.Pod(fmt.Sprint("pod-", i), "1 gpu=1"))
	}
	r.refuses(probe("1 gpu=1"), "1 example.com/gpu")
}

func TestUnderBestEffortAFailedDeviceDoesNotWidenAHint(t *testing.T) {
	r := newRig(t).report(nrtOf("BestEffortPodLevel", "8 memory=16Gi gpu=2", "8 memory=16Gi"))
	node := r.info.Node().DeepCopy()
	node.Status.Capacity = corev1.ResourceList{shapes.GPU: resource.MustParse("3")}
	node.Status.Allocatable = corev1.ResourceList{shapes.GPU: resource.MustParse("2")}
	r.SetNode(node)
	// If the failed GPU is in zone 0, the pod is hinted there alone, and its second container cannot then have both zones.
	r.refuses(probe("1 gpu=1 memory=10Gi", "1 memory=20Gi"), "20Gi memory")
	r.fits(probe("1 memory=10Gi", "1 memory=20Gi"))
}

func TestUnderBestEffortAnOlderKubeletMayHintAtAZoneWithoutTheDevice(t *testing.T) {
	r := newRig(t).report(nrtOf(bestEffortPolicy, "8 memory=16Gi", "1 memory=11Gi gpu=1"))
	// The first container's memory goes to zone 1 on a kubelet of 1.37, and to zone 0 on one of 1.34.
	r.refuses(probe("2 gpu=1 memory=10Gi", "1 memory=12Gi"), "12Gi memory")
	r.fits(probe("2 gpu=1 memory=10Gi", "1 memory=6Gi"))

	node := r.info.Node().DeepCopy()
	node.Status.NodeInfo.KubeletVersion = "v1.37.2-eks-1234"
	r.SetNode(node)
	r.fits(probe("2 gpu=1 memory=10Gi", "1 memory=12Gi"))
}
