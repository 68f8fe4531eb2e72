package command

import (
	"fmt"
	"testing"

	"github.com/keelson-io/keelson/e2e/shapes"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
)

func TestExplainSaysWhyAPodIsNotAligned(t *testing.T) {
	for want, reasons := range map[string][]string{
		"[]": kubelet.Unaligned(shapes.Pod("pod", "2")),
		"[the CPU of container c1 is not aligned, because 500m is not a whole number]": kubelet.Unaligned(shapes.Pod("pod", "2", "500m")),
		"[CPU and memory are not aligned, because the pod is Burstable, not Guaranteed container c0 needs a cpu limit that equals its request]": kubelet.Unaligned(
			shapes.Burstable(shapes.Pod("pod", "2"))),
	} {
		if got := fmt.Sprint(reasons); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
