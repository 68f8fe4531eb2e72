// Package differential holds the scheduler's predictions against the kubelet's
// real managers, with no API server in between.
package differential
