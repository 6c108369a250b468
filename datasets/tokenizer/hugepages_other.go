//go:build !linux

package tokenizer

func preferHugePages[T any](*T) {}
