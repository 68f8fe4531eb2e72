package observed_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/modules/shuffle/coordinator"
	"github.com/keelson-io/keelson/modules/shuffle/observed"
	"github.com/keelson-io/keelson/modules/shuffle/server"
	"github.com/keelson-io/keelson/modules/shuffle/shuffletest"
	"github.com/keelson-io/keelson/modules/shuffle/uniffle"
)

func TestOnlyARunningServerHasDataToProtect(t *testing.T) {
	for name, tc := range map[string]struct {
		edit func(*observed.Server)
		want observed.DataState
	}{
		"a pod that is Pending while its main container runs": {
			edit: func(s *observed.Server) {
				s.Status.Conditions = nil
				s.Status.Phase = corev1.PodPending
			},
			want: observed.Running,
		},
		"a server that reports data, whatever its status says": {
			edit: func(s *observed.Server) {
				s.Status = corev1.PodStatus{Phase: corev1.PodPending}
				s.Load = &uniffle.Load{Partitions: 3}
			},
			want: observed.Running,
		},
		"a stopped container": {
			edit: func(s *observed.Server) { s.Status.ContainerStatuses[0].State = corev1.ContainerState{} },
			want: observed.NotRunning,
		},
		"a deleted node": {
			edit: func(s *observed.Server) { s.NodeGone = true },
			want: observed.NodeGone,
		},
		"a terminating pod": {
			edit: func(s *observed.Server) { s.DeletionTimestamp = &metav1.Time{} },
			want: observed.Terminating,
		},
		"the force annotation": {
			edit: func(s *observed.Server) { s.Annotations[server.ForceAnnotation] = "true" },
			want: observed.Forced,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := shuffletest.Server(0, "a")
			tc.edit(&s)
			shuffletest.Expect(t, "the state", s.DataState(), tc.want)
		})
	}
}

func TestARegistrationNeedsAHeartbeatFromThisServer(t *testing.T) {
	now := time.Unix(1e9, 0)
	ago := func(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }
	s := shuffletest.Server(0, "a")
	s.Status.ContainerStatuses[0].State.Running.StartedAt.Time = ago(100)
	for name, tc := range map[string]struct {
		// These are in seconds before now. The coordinator has not heard from the server if heard is 0.
		coordinatorStarted, heard int
		status                    string
		want                      observed.Registration
	}{
		"a heartbeat": {
			coordinatorStarted: 999, heard: 5, status: "ACTIVE",
			want: observed.Registration{Active: true, TakesWork: true},
		},
		"a failed disk":                    {coordinatorStarted: 999, heard: 5, status: "UNHEALTHY"},
		"only its predecessor's heartbeat": {coordinatorStarted: 999, heard: 101, status: "ACTIVE"},
		"a coordinator that has just restarted": {
			coordinatorStarted: 10,
			want:               observed.Registration{Active: true, TakesWork: true, Assumed: true},
		},
		"a coordinator that has heard nothing for a minute": {coordinatorStarted: 61},
	} {
		t.Run(name, func(t *testing.T) {
			running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(ago(tc.coordinatorStarted))}
			c := observed.Coordinator{Pod: &corev1.Pod{}}
			c.Status.ContainerStatuses = []corev1.ContainerStatus{
				{Name: coordinator.Container, State: corev1.ContainerState{Running: running}},
			}
			if tc.heard > 0 {
				entry := uniffle.Node{IP: "192.0.2.1", GRPCPort: 19997, Status: tc.status, HeardAt: ago(tc.heard).UnixMilli()}
				c.View.Nodes = map[string][]uniffle.Node{entry.IP: {entry}}
			}
			shuffletest.Expect(t, "the registration", observed.Coordinators{c}.RegistrationOf(s, nil, now), tc.want)
		})
	}
}
