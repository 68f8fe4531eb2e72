package workload

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// stopScript takes the name of the pid file, and the commands to run once the JVM is dead.
//
// PID 1 of Uniffle's image ignores SIGTERM. It sleeps in a loop, and exits once it finds the
// RPC port closed. Its sleep is held during the clean-up, which its exit would cut short, and
// is then ended. The JVM gets SIGKILL because it goes on taking apps during an orderly shutdown.
// It stays a zombie until PID 1 wakes, so the wait looks at its state and not at its existence.
const stopScript = `pid=$(cat "${RSS_PID_DIR:-${RSS_HOME:-/data/rssadmin/rss}}/%s") || exit
pkill -STOP -P 1 -x sleep
kill -KILL "$pid"
while grep -qs '^State:.[^Z]' "/proc/$pid"/task/*/status; do sleep 0.1; done
%s
pkill -KILL -P 1 -x sleep
exit 0`

// StopJVMFirst makes the container's preStop hook end Uniffle before it does anything else.
// Without the pid file the hook fails, and wipes nothing under a JVM that may be alive.
func StopJVMFirst(main *corev1.Container, pidFile string) {
	cleanUp := ":"
	if main.Lifecycle != nil {
		command := main.Lifecycle.PreStop.Exec.Command
		cleanUp = command[len(command)-1]
	}
	main.Lifecycle = preStop(fmt.Sprintf(stopScript, pidFile, cleanUp))
}

func preStop(script string) *corev1.Lifecycle {
	return &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"/bin/sh", "-c", script}}}}
}
