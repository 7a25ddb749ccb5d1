//go:build !linux

package modules

func kindsInUse(string) []string { return nil }
