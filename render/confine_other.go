//go:build !linux || race

package render

import "os"

func executable() (string, error) { return os.Executable() }

// confine leaves memory to the watchdog, since other kernels do not count it against a limit, and
// the race detector maps far more than it uses.
func confine(int64) error { return nil }
