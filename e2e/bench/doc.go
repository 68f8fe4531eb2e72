// Package bench measures keelson against the stock kube-scheduler, and against its own targets.
// Run it with "make bench"; docs/performance.md has the method and the figures.
package bench
