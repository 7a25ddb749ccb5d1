//go:build !linux

package render

import "os"

func executable() (string, error) { return os.Executable() }

// confine leaves memory to the watchdog, since other kernels do not count it against a limit.
func confine(int64) error { return nil }
