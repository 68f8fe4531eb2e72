package compose_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/kubelet/pkg/apis/podresources/v1"
	"k8s.io/utils/cpuset"

	"github.com/keelson-io/keelson/modules/scheduler/numa/facts"
	"github.com/keelson-io/keelson/modules/scheduler/numa/kubelet"
	"github.com/keelson-io/keelson/modules/scheduler/numa/report"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/checkpoint"
	"github.com/keelson-io/keelson/modules/scheduler/reporter/compose"
)

// Each directory of testdata is one moment of a real kubelet 1.34.3, on two zones of four cores.

func read(t testing.TB, moment, file string) []byte {
	data, err := os.ReadFile(filepath.Join("testdata", moment, file))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func checkpointsOf(t testing.TB, moment string) map[string][]byte {
	files := map[string][]byte{}
	for _, name := range []string{checkpoint.CPUFile, checkpoint.MemoryFile, checkpoint.DeviceFile} {
		files[name] = read(t, moment, filepath.Base(name))
	}
	return files
}

func recorded(t testing.TB, moment string) compose.Observation {
	o := compose.Observation{Node: "node"}
	var answers struct {
		List struct {
			PodResources []json.RawMessage
		}
		GetAllocatableResources json.RawMessage
	}
	o.Allocatable = &podresources.AllocatableResourcesResponse{}
	err := errors.Join(
		json.Unmarshal(read(t, moment, "config.json"), &o.Config),
		json.Unmarshal(read(t, moment, "pods.json"), &o.Pods),
		json.Unmarshal(read(t, moment, "podresources.json"), &answers),
		protojson.Unmarshal(answers.GetAllocatableResources, o.Allocatable),
	)
	for _, text := range answers.List.PodResources {
		pod := &podresources.PodResources{}
		err = errors.Join(err, protojson.Unmarshal(text, pod))
		o.Listed = append(o.Listed, pod)
	}
	if err != nil {
		t.Fatal(err)
	}
	o.Checkpoints, o.CheckpointErr = checkpoint.Parse(checkpointsOf(t, moment))
	for id := range 2 {
		zone := compose.Zone{ID: id, Sockets: []int{id}}
		for core := range 4 {
			zone.Cores = append(zone.Cores, cpuset.New(8*id+2*core, 8*id+2*core+1))
		}
		o.Zones = append(o.Zones, zone)
	}
	return o
}

// summary has a line for each share, with the pod's name if the API shows it. The scheduler must be able to read the report.
func summary(t testing.TB, o compose.Observation) string {
	composed, err := compose.Report(o)
	if err != nil {
		return err.Error()
	}
	topology, err := report.FromNRT(composed)
	if err != nil {
		t.Fatal(err)
	}
	lines := []string{topology.Facts.Problem}
	for id, zone := range topology.Facts.Zones {
		for list, shares := range map[string]facts.Shares{"has": zone.Apps, "keeps": zone.Kept, "starts with": zone.Starting} {
			for uid, share := range shares {
				name := "a stranger"
				if at := slices.IndexFunc(o.Pods, func(pod *corev1.Pod) bool { return kubelet.UIDOf(pod) == uid }); at >= 0 {
					name = o.Pods[at].Name
				}
				lines = append(lines, fmt.Sprintf("%d: %s %s%s", id, name, list, describe(share)))
			}
		}
	}
	slices.Sort(lines)
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

func describe(share facts.Share) (text string) {
	for _, name := range slices.Sorted(maps.Keys(share.Amounts)) {
		amount := fmt.Sprint(share.Amounts[name])
		if kubelet.KindOf(name) == kubelet.Memory {
			amount = kubelet.Format(name, share.Amounts[name])
		}
		text += fmt.Sprintf(" %s=%s", name, amount)
	}
	return text
}

func podNamed(o *compose.Observation, name string) *corev1.Pod {
	return o.Pods[slices.IndexFunc(o.Pods, func(pod *corev1.Pod) bool { return pod.Name == name })]
}

func TestARealKubeletsStateIsReported(t *testing.T) {
	const initPod = "0: init has cpu=1 memory=128Mi\n0: init keeps cpu=4 example.com/nic=2"
	unlist := func(o *compose.Observation) { o.Listed = nil }
	forget := func(o *compose.Observation) {
		gone := podNamed(o, "init")
		o.Pods = slices.DeleteFunc(o.Pods, func(pod *corev1.Pod) bool { return pod == gone })
	}
	for name, tc := range map[string]struct {
		moment string
		edit   func(*compose.Observation)
		want   string
	}{
		"what an init container keeps": {moment: "init-container", want: initPod},
		"memory that a restart granted again": {
			moment: "init-memory-after-kubelet-restart",
			want:   "0: a has cpu=2 memory=64Mi\n0: a keeps memory=800Mi\n1: b has cpu=6 memory=1000Mi",
		},
		"that memory before the app has started": {
			moment: "init-memory-after-kubelet-restart",
			edit:   func(o *compose.Observation) { podNamed(o, "a").Status.Phase = corev1.PodPending },
			want:   "0: a has cpu=2 memory=64Mi\n0: a starts with memory=800Mi\n1: b has cpu=6 memory=1000Mi",
		},
		"a kubelet that has just started lists no pod, and has lost none": {moment: "init-container", edit: unlist, want: initPod},
		"a pod that has finished has nothing, although the checkpoints keep it": {
			moment: "init-container",
			edit:   func(o *compose.Observation) { podNamed(o, "init").Status.Phase = corev1.PodSucceeded },
		},
		"nor has one that is gone": {
			moment: "init-container",
			edit: func(o *compose.Observation) {
				forget(o)
				unlist(o)
			},
		},
		"a pod that the API has yet to show is waited for": {
			moment: "init-container",
			edit:   forget,
			want:   compose.ErrUnsettled.Error() + ": it lists pod default/init, which the API does not show",
		},
		"one that was deleted by force keeps what it has": {
			moment: "init-container",
			edit: func(o *compose.Observation) {
				forget(o)
				o.Overdue = true
			},
			want: "0: a stranger has cpu=5 example.com/nic=2 memory=128Mi",
		},
		"a pod with no mirror may have the CPUs of one that is gone, but no more": {
			moment: "init-container",
			edit: func(o *compose.Observation) {
				forget(o)
				o.Listed = []*podresources.PodResources{{Name: "static"}}
				o.Overdue = true
			},
			want: "0: a stranger has cpu=5",
		},
		"a kubelet whose managers have not started is waited for": {
			moment: "init-container",
			edit:   func(o *compose.Observation) { o.Allocatable.Memory = nil },
			want:   compose.ErrUnsettled.Error() + ": its managers have not started",
		},
		"memory that spans zones leaves a zone to the pod that must be there": {
			moment: "init-memory-after-kubelet-restart",
			edit: func(o *compose.Observation) {
				for _, block := range o.Allocatable.Memory {
					block.Size = 1000 << 20
				}
				podNamed(o, "a").UID = "1"
				podNamed(o, "b").UID = "2"
				o.Checkpoints.Grants = checkpoint.Grants{}
				o.Checkpoints.Grants.Of("1", "app").Memory = []checkpoint.Block{{Resource: corev1.ResourceMemory, Size: 300 << 20, Zones: []int{0, 1}}}
				o.Checkpoints.Grants.Of("2", "app").Memory = []checkpoint.Block{{Resource: corev1.ResourceMemory, Size: 800 << 20, Zones: []int{0}}}
				o.Checkpoints.Zones[0].Granted[corev1.ResourceMemory] = 1000 << 20
				o.Checkpoints.Zones[1].Granted[corev1.ResourceMemory] = 100 << 20
			},
			want: "0: a has memory=200Mi\n0: b has memory=800Mi\n1: a has memory=100Mi",
		},
		"a pod that has gone frees a group's memory from its first zone": {
			moment: "init-memory-after-kubelet-restart",
			edit: func(o *compose.Observation) {
				podNamed(o, "a").UID = "1"
				podNamed(o, "b").Status.Phase = corev1.PodSucceeded
				o.Listed = nil
				o.Checkpoints.Grants = checkpoint.Grants{}
				block := checkpoint.Block{Resource: corev1.ResourceMemory, Size: 300 << 20, Zones: []int{0, 1}}
				o.Checkpoints.Grants.Of("1", "app").Memory = []checkpoint.Block{block}
				o.Checkpoints.Grants.Of(podNamed(o, "b").UID, "app").Memory = []checkpoint.Block{block}
				o.Checkpoints.Zones[0].Granted[corev1.ResourceMemory] = 400 << 20
				o.Checkpoints.Zones[1].Granted[corev1.ResourceMemory] = 200 << 20
			},
			want: "0: a has memory=100Mi\n1: a has memory=200Mi",
		},
		"half an admission is never reported": {
			moment: "init-container",
			edit: func(o *compose.Observation) {
				pod := podNamed(o, "init")
				pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
				o.Checkpoints.Grants[pod.UID]["c1"].Memory = nil
				o.Overdue = true
			},
			want: compose.ErrUnsettled.Error() + ": it is admitting pod default/init",
		},
		"checkpoints of another policy are not used": {
			moment: "init-container",
			edit:   func(o *compose.Observation) { o.Checkpoints.CPUPolicy = "none" },
			want:   "the checkpoints are of other policies than the kubelet has",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := recorded(t, tc.moment)
			if tc.edit != nil {
				tc.edit(&o)
			}
			if got := summary(t, o); got != tc.want {
				t.Errorf("the report says:\n%s\nwant:\n%s", got, tc.want)
			}
		})
	}
}

func TestOtherRecordingsAreExactToo(t *testing.T) {
	for moment, want := range map[string]string{
		"sidecar-hugepages-fraction": "1: sidecar has cpu=2 hugepages-2Mi=32Mi memory=64Mi",
		"static-pod":                 " has cpu=2 ",
		"default-kubelet":            "",
		"full-pcpus-only":            "",
	} {
		o := recorded(t, moment)
		if got := summary(t, o); o.CheckpointErr != nil || !strings.Contains(got, want) || strings.Contains(got, "stranger") {
			t.Errorf("%s: the report lacks %q (%v):\n%s", moment, want, o.CheckpointErr, got)
		}
	}
}

func TestACheckpointThatWeDoNotRecogniseIsRefused(t *testing.T) {
	for _, tc := range []struct{ file, old, replacement, want string }{
		{checkpoint.CPUFile, `"2-5"`, `"2-4"`, "corrupted"},
		{checkpoint.CPUFile, `"entries"`, `"grants"`, `unknown field "grants"`},
		{checkpoint.MemoryFile, `"size":134217728`, `"size":1`, "corrupted"},
		{checkpoint.MemoryFile, `"size"`, `"bytes"`, "unknown field"},
		{checkpoint.DeviceFile, `"z0-1"]}`, `"z1-1"]}`, "corrupted"},
		{checkpoint.DeviceFile, `}`, ``, "invalid character"},
	} {
		files := checkpointsOf(t, "init-container")
		files[tc.file] = []byte(strings.Replace(string(files[tc.file]), tc.old, tc.replacement, 1))
		_, err := checkpoint.Parse(files)
		if err == nil || !strings.Contains(err.Error(), tc.file) || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("with %s for %s in %s, the error is %v, want %q", tc.replacement, tc.old, tc.file, err, tc.want)
		}
	}
}

// FuzzCheckpoints checks that no content of the files leads to a panic, or to a report that the scheduler cannot read.
func FuzzCheckpoints(f *testing.F) {
	for _, moment := range []string{"init-container", "sidecar-hugepages-fraction", "static-pod"} {
		files := checkpointsOf(f, moment)
		f.Add(files[checkpoint.CPUFile], files[checkpoint.MemoryFile], files[checkpoint.DeviceFile])
		// A checksum of 0 is not checked, so that changes to these get further.
		unchecked := func(file string) []byte {
			content, _, _ := strings.Cut(string(files[file]), `"checksum"`)
			return []byte(content + `"checksum":0}`)
		}
		f.Add(unchecked(checkpoint.CPUFile), unchecked(checkpoint.MemoryFile), files[checkpoint.DeviceFile])
	}
	base := recorded(f, "init-container")
	base.Overdue = true
	f.Fuzz(func(t *testing.T, cpus, memory, devices []byte) {
		o := base
		files := map[string][]byte{checkpoint.CPUFile: cpus, checkpoint.MemoryFile: memory, checkpoint.DeviceFile: devices}
		o.Checkpoints, o.CheckpointErr = checkpoint.Parse(files)
		summary(t, o)
	})
}
