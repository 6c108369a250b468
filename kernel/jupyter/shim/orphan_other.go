//go:build !linux

package main

// endWithParent cannot be asked for on this system.
func endWithParent(string) error { return nil }
