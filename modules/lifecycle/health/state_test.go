package health

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestAdvance(t *testing.T) {
	const second = time.Second
	graceEnds := at(5 * time.Minute)
	inGrace := at(time.Minute)
	failed := at(time.Hour)
	now := at(2 * time.Hour)
	for name, tc := range map[string]struct {
		past    history
		problem Problem
		now     time.Time
		want    transition
	}{
		"a new node has grace": {
			problem: NoPod, now: inGrace,
			want: transition{state: Starting, deadline: graceEnds},
		},
		"the end of the grace starts the failure": {
			problem: NoPod, now: graceEnds,
			want: transition{state: Unhealthy, history: history{record: &Record{UnhealthySince: graceEnds, DownSince: graceEnds}}},
		},
		"an agent that works on a new node leaves an empty record": {
			now:  inGrace,
			want: transition{state: Healthy, history: history{record: &Record{}}, deadline: graceEnds},
		},
		"an agent that has worked has no grace": {
			past: history{record: &Record{}}, problem: PodNotReady, now: inGrace,
			want: transition{state: Unhealthy, history: history{record: &Record{UnhealthySince: inGrace, DownSince: inGrace}}},
		},
		"the empty record goes with the grace": {
			past: history{record: &Record{}}, now: graceEnds,
			want: transition{state: Healthy},
		},
		"a failed probe does not start the eviction timer": {
			problem: ProbeFails, now: now,
			want: transition{state: Unhealthy, history: history{record: &Record{UnhealthySince: now}}},
		},
		"going down after a failed probe starts the eviction timer": {
			past: history{record: &Record{UnhealthySince: failed}}, problem: BadNodeCondition, now: now,
			want: transition{state: Unhealthy, history: history{record: &Record{UnhealthySince: failed, DownSince: now}}},
		},
		"working again keeps the timers and the taint": {
			past: history{record: &Record{UnhealthySince: failed, DownSince: failed, Tainted: true}}, now: now,
			want: transition{state: Recovering, deadline: now.Add(10 * second), history: history{
				record:  &Record{UnhealthySince: failed, DownSince: failed, ReadySince: now, Tainted: true},
				upSince: now,
			}},
		},
		"a crash during recovery keeps the timers": {
			past: history{
				record:  &Record{UnhealthySince: failed, DownSince: failed, ReadySince: now.Add(-9 * second)},
				upSince: now.Add(-9 * second),
			},
			problem: PodNotReady, now: now,
			want: transition{state: Unhealthy, history: history{record: &Record{UnhealthySince: failed, DownSince: failed}}},
		},
		"working for recoverAfter ends the failure": {
			past: history{record: &Record{UnhealthySince: failed, ReadySince: now.Add(-10 * second), Tainted: true}}, now: now,
			want: transition{state: Healthy},
		},
		"a pod that has just come up under a failed probe keeps the eviction timer": {
			past: history{record: &Record{UnhealthySince: failed, DownSince: failed}}, problem: ProbeFails, now: now,
			want: transition{state: Unhealthy, deadline: now.Add(10 * second), history: history{
				record:  &Record{UnhealthySince: failed, DownSince: failed},
				upSince: now,
			}},
		},
		"a pod that stays up under a failed probe clears the eviction timer": {
			past:    history{record: &Record{UnhealthySince: failed, DownSince: failed}, upSince: now.Add(-10 * second)},
			problem: ProbeFails, now: now,
			want: transition{state: Unhealthy, history: history{record: &Record{UnhealthySince: failed}}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := advance(tc.past, AgentStatus{Agent: testAgent(t), Problem: tc.problem}, at(0), tc.now)
			if diff := cmp.Diff(tc.want, got, cmp.AllowUnexported(transition{}, history{})); diff != "" {
				t.Errorf("transition (-want +got):\n%s", diff)
			}
		})
	}
}
