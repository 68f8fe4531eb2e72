package chaos_test

import (
	"fmt"
	"os"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/e2e/manifest"
	"github.com/keelson-io/keelson/e2e/sandbox/knobs"
	. "github.com/keelson-io/keelson/e2e/sandboxtest"
)

// The faults in this file hit the whole daemon, or its connection to the API server.

// letFaultLast waits for one to four seconds.
func (e *experiment) letFaultLast() {
	<-time.After(time.Second + time.Duration(e.r.IntN(3000))*time.Millisecond)
}

func (e *experiment) killLeader(faultRun) { e.kill(e.leader()) }

func (e *experiment) freezeLeader(faultRun) {
	frozen := e.leader()
	process := e.replicas[frozen]
	if err := process.Signal(syscall.SIGSTOP); err != nil {
		// It has just lost the Lease, and exited.
		return
	}
	Eventually(e.T, func() error { return Want("whether the other leads", e.leader() != frozen, true) })
	Must(e.T, process.Signal(syscall.SIGCONT))
	Eventually(e.T, func() error { return Want("whether the deposed leader has exited", HasExited(process), true) })
}

// blockRenewals lets the leader write everything except its Lease.
func (e *experiment) blockRenewals(faultRun) {
	leader := e.leader()
	e.links[leader].blockLease.Store(true)
	defer e.links[leader].blockLease.Store(false)
	process := e.replicas[leader]
	Eventually(e.T, func() error { return Want("whether the leader has exited", HasExited(process), true) })
}

func (e *experiment) restartAPIServer(faultRun) {
	// A watch from any version cannot time out on a slow cache, which would look like the restart.
	stream, err := e.c.Kube.CoreV1().Namespaces().Watch(e.Context(), metav1.ListOptions{ResourceVersion: "0"})
	Must(e.T, err)
	Must(e.T, e.c.Signal(syscall.SIGUSR1))
	for range stream.ResultChan() {
		// The watch ends when the old server does.
	}
	Eventually(e.T, func() error {
		return e.c.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(e.Context()).Error()
	})
}

func (e *experiment) cutWatches(faultRun) {
	for _, l := range e.links {
		l.cutWatches(e.r.IntN(2) == 0)
	}
}

// delayWatches also fails writes half of the time. Only then does nothing tell keelson that a write was stored.
func (e *experiment) delayWatches(faultRun) {
	l := e.links[e.leader()]
	l.stall.Lock()
	defer l.stall.Unlock()
	l.failWrites.Store(e.r.IntN(2) == 0)
	defer l.failWrites.Store(false)
	e.letFaultLast()
}

func (e *experiment) failWrites(faultRun) {
	l := e.links[e.leader()]
	l.failWrites.Store(true)
	defer l.failWrites.Store(false)
	e.letFaultLast()
}

func (e *experiment) removeCRD(faultRun) {
	// The nodes publish NodeResourceTopologies, so that CRD matters more.
	name := "noderesourcetopologies"
	if e.r.IntN(3) == 0 {
		name = "customnoderesources"
	}
	crds, err := manifest.Read(os.DirFS("../sandbox/crds"), "*_"+name+".yaml")
	Must(e.T, err)
	Must(e.T, e.c.Delete(e.Context(), crds[0].DeepCopy()))
	e.letFaultLast()
	Eventually(e.T, func() error { return manifest.InstallCRD(e.Context(), e.c, crds[0]) })
	for i := range chaosNodes {
		node := Read[corev1.Node](e.T, e.c, "", fmt.Sprint("node-", i))
		e.c.Annotate(e.T, node, knobs.Republish, fmt.Sprint(e.r.Uint64()))
	}
}
