package kubelet

import (
	"slices"
	"testing"
)

func TestZoneSetsComeInTheKubeletsOrder(t *testing.T) {
	got := slices.Collect(machineOf(gpu, 1, 1, 1, 1).ZoneSets(2))
	want := []Mask{0b0011, 0b0101, 0b0110, 0b1001, 0b1010, 0b1100}
	if !slices.Equal(got, want) {
		t.Errorf("the sets are %04b, want %04b", got, want)
	}
}
