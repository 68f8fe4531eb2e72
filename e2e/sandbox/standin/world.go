package standin

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// world is every process and job. It does no I/O, and time passes for it only in tick.
type world struct {
	processes map[types.UID]*process
	jobs      map[types.NamespacedName]*job
}

// job is a running app.
type job struct {
	// unregistered are the IDs of the servers that it was assigned, and has yet to register with.
	unregistered []string
	// timeout is how long it waits for one of them, and calling is since when it has.
	timeout time.Duration
	calling time.Time
}

func newWorld() *world {
	return &world{processes: map[types.UID]*process{}, jobs: map[types.NamespacedName]*job{}}
}

func (w *world) tick(now time.Time) {
	for name, j := range w.jobs {
		w.resume(name, j, now)
	}
	// Heartbeats come first, so that a late tick does not time out a server that is well.
	for _, p := range w.processes {
		if !p.isCoordinator() && !p.frozen() {
			p.tickServer(now, w.processes)
		}
	}
	for _, p := range w.processes {
		if !p.isCoordinator() || p.frozen() {
			continue
		}
		for name, j := range w.jobs {
			// A job tells the coordinators of itself only once it has registered a shuffle.
			if name.Namespace == p.pod.Namespace && len(j.unregistered) == 0 {
				p.appsSeen[name.Name] = now
			}
		}
		p.tickCoordinator(now)
	}
}

// resume lets a job register with its servers, as far as it gets.
func (w *world) resume(name types.NamespacedName, j *job, now time.Time) {
	for len(j.unregistered) > 0 {
		server := w.server(name.Namespace, j.unregistered[0])
		if server == nil || now.Sub(j.calling) > j.timeout {
			j.unregistered = nil
			return
		}
		if server.frozen() {
			return
		}
		server.register(name.Name)
		j.unregistered = j.unregistered[1:]
		j.calling = now
	}
}

// server returns the live server with the ID, or nil.
func (w *world) server(namespace, id string) *process {
	for _, p := range w.processes {
		if !p.isCoordinator() && p.pod.Namespace == namespace && p.id() == id {
			return p
		}
	}
	return nil
}

var errNoServer = errors.New("no server takes work")

// startOn puts an app's data on a server.
func (w *world) startOn(server *process, app string) {
	w.jobs[types.NamespacedName{Namespace: server.pod.Namespace, Name: app}] = &job{}
	server.register(app)
}

// startVia asks a coordinator for one server. It gets the one with the fewest apps, which is the one that a drain is after.
func (w *world) startVia(coordinator *process, app string) (*process, error) {
	var best *process
	for _, id := range coordinator.assignable() {
		server := w.server(coordinator.pod.Namespace, id)
		if server == nil {
			return nil, fmt.Errorf("the app was assigned %s, which is dead", id)
		}
		if !server.frozen() && (best == nil || len(server.partitions) < len(best.partitions)) {
			best = server
		}
	}
	if best == nil {
		return nil, errNoServer
	}
	w.startOn(best, app)
	return best, nil
}

// startWide asks a coordinator for all its servers.
func (w *world) startWide(coordinator *process, app string, timeout time.Duration, now time.Time) error {
	name := types.NamespacedName{Namespace: coordinator.pod.Namespace, Name: app}
	j := &job{timeout: timeout, calling: now}
	// Spark's order is that of a hash map. The worst one has the frozen servers first.
	for _, id := range coordinator.assignable() {
		if server := w.server(name.Namespace, id); server != nil && server.frozen() {
			j.unregistered = slices.Insert(j.unregistered, 0, id)
		} else {
			j.unregistered = append(j.unregistered, id)
		}
	}
	if len(j.unregistered) == 0 {
		return errNoServer
	}
	w.jobs[name] = j
	w.resume(name, j, now)
	return nil
}

// endShuffles frees an app's partitions.
func (w *world) endShuffles(name types.NamespacedName) {
	for _, p := range w.processes {
		if _, holds := p.partitions[name.Name]; holds && p.pod.Namespace == name.Namespace {
			p.partitions[name.Name] = 0
		}
	}
}

// end unregisters an app from its servers. Coordinators notice only that its heartbeat stops.
func (w *world) end(name types.NamespacedName) {
	delete(w.jobs, name)
	for _, p := range w.processes {
		if p.pod.Namespace == name.Namespace {
			delete(p.partitions, name.Name)
		}
	}
}
