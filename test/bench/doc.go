// Package bench measures the built binary against a real API server: sync beside Flux, rollouts to
// thousands of nodes, and idle agents. It holds only benchmarks, which read /proc and so need Linux.
// docs/performance.md has the method.
package bench
