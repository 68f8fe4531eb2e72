// Package differential compares the scheduler's predictions with the kubelet's
// real managers, with no API server in between. It holds only tests.
package differential
