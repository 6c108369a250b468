package tokenizer

import (
	"syscall"
	"unsafe"
)

// preferHugePages asks for a table that is read at random to lie on few pages. Otherwise most lookups miss the processor's
// cache of address translations.
func preferHugePages[T any](table *T) {
	_ = syscall.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(table)), unsafe.Sizeof(*table)), syscall.MADV_HUGEPAGE) // only advice
}
