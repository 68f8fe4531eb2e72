package workload

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// stopScript takes the name of the pid file, and the commands to run once the JVM is dead.
//
// PID 1 of Uniffle's image ignores SIGTERM. It sleeps in a loop, and exits once it finds the
// RPC port closed. Its sleep is held during the clean-up, which its exit would cut short, and
// is then ended. The JVM gets SIGKILL because it goes on taking apps during an orderly shutdown.
// It stays a zombie until PID 1 wakes, so the wait looks at its state and not at its existence.
const stopScript = stopMarker + `
pids=$(cat "${RSS_PID_DIR:-${RSS_HOME:-/data/rssadmin/rss}}/%s") || pids=$(pgrep -x java) || [ $? = 1 ] || exit
pkill -STOP -P 1 -x sleep
for pid in $pids; do
  kill -KILL "$pid"
  while grep -qs '^State:.[^Z]' "/proc/$pid"/task/*/status; do sleep 0.1; done
done
%s
pkill -KILL -P 1 -x sleep
exit 0`

const stopMarker = "# keelson: stop the JVM first"

// StopsJVM reports whether a pod has the hook of StopJVMFirst. Without it, Uniffle runs until the grace period ends.
func StopsJVM(pod corev1.PodSpec) bool {
	return slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool {
		if c.Lifecycle == nil || c.Lifecycle.PreStop == nil || c.Lifecycle.PreStop.Exec == nil {
			return false
		}
		return strings.Contains(strings.Join(c.Lifecycle.PreStop.Exec.Command, " "), stopMarker)
	})
}

// StopJVMFirst makes the container's preStop hook end Uniffle before it does anything else.
// If it can neither read the pid file nor look for the JVM, the hook fails and wipes nothing.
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
