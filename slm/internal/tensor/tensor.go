// Package tensor holds arrays in host memory, and reads and writes them as safetensors files.
package tensor

import (
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/dtypes/bfloat16"
	"github.com/gomlx/compute/dtypes/float16"
	"github.com/gomlx/compute/shapes"
)

// Tensor is an array in row-major order. Unlike GoMLX's tensors it belongs to
// no backend and needs no lock or release, so a file's bytes serve as they are.
type Tensor struct {
	Shape shapes.Shape
	Data  []byte
}

// Set is tensors by name.
type Set map[string]Tensor

// Element is a type that a Tensor can hold.
type Element interface {
	float32 | float16.Float16 | bfloat16.BFloat16 | int8 | int32 | uint32
}

// Of wraps values, without copying them, as a tensor with the given dimensions.
func Of[T Element](values []T, dimensions ...int) Tensor {
	shape := shapes.Make(dtypes.FromGenericsType[T](), slices.Clone(dimensions)...)
	if shape.Size() != len(values) {
		panic(fmt.Errorf("%d values do not fill the shape %s", len(values), shape))
	}
	return Tensor{shape, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), shape.ByteSize())}
}

// Zeros returns a new tensor of zeros.
func Zeros(shape shapes.Shape) Tensor { return Tensor{shape, make([]byte, shape.ByteSize())} }

// Share returns part i of t, cut into equal parts along an axis. A single part is t itself.
func (t Tensor) Share(axis, i, parts int) Tensor {
	if parts == 1 {
		return t
	}
	share := Tensor{Shape: t.Shape.Clone()}
	share.Shape.Dimensions[axis] /= parts
	size := int(shapes.Make(t.Shape.DType, share.Shape.Dimensions[axis:]...).ByteSize())
	for whole := range slices.Chunk(t.Data, size*parts) {
		share.Data = append(share.Data, whole[i*size:][:size]...)
	}
	return share
}

// Flat returns t's memory as a slice of its element type.
func (t Tensor) Flat() any {
	return dtypes.UnsafeAnySliceFromBytes(unsafe.Pointer(unsafe.SliceData(t.Data)), t.Shape.DType, t.Shape.Size())
}

// Floats returns the values of a floating-point tensor. For float32 they are t's own memory.
func (t Tensor) Floats() []float32 {
	switch flat := t.Flat().(type) {
	case []float16.Float16:
		table := float16Values()
		return mapped(flat, func(half float16.Float16) float32 { return table[half] })
	case []bfloat16.BFloat16:
		return mapped(flat, bfloat16.BFloat16.Float32)
	default:
		return flat.([]float32)
	}
}

// float16Values is a table, because converting branches for each value, which is slow.
var float16Values = sync.OnceValue(func() *[1 << 16]float32 {
	var table [1 << 16]float32
	for bits := range table {
		table[bits] = float16.Float16(bits).Float32()
	}
	return &table
})

// As rounds a floating-point tensor to float32, float16 or bfloat16.
func (t Tensor) As(dtype dtypes.DType) Tensor {
	switch dtype {
	case t.Shape.DType:
		return t
	case dtypes.Float16:
		return Of(mapped(t.Floats(), float16.FromFloat32), t.Shape.Dimensions...)
	case dtypes.BFloat16:
		return Of(mapped(t.Floats(), bfloat16.FromFloat32), t.Shape.Dimensions...)
	default:
		return Of(t.Floats(), t.Shape.Dimensions...)
	}
}

func mapped[From, To any](values []From, f func(From) To) []To {
	out := make([]To, len(values))
	for i, value := range values {
		out[i] = f(value)
	}
	return out
}
