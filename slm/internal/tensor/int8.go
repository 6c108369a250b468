package tensor

import (
	"math"

	"github.com/gomlx/compute/dtypes/bfloat16"
)

// BlockSize is the number of int8 values that share a scale, where a row's length allows it.
const BlockSize = 32

// Quantize rounds a matrix [rows, columns] of finite numbers to int8 values,
// with bfloat16 scales [rows, blocks]. A block is BlockSize values, or the whole
// row if that does not divide it. Quantizing what Dequantize returns changes nothing.
func (t Tensor) Quantize() (values, scales Tensor) {
	floats, rows, size := t.Floats(), t.Shape.Dim(0), t.Shape.Dim(1)
	if size%BlockSize == 0 {
		size = BlockSize
	}
	rounded, factors := make([]int8, len(floats)), make([]bfloat16.BFloat16, len(floats)/size)
	for i := range factors {
		block, into := floats[i*size:][:size], rounded[i*size:][:size]
		var peak uint32 // without their signs, floats are ordered like their bits
		for _, value := range block {
			peak = max(peak, math.Float32bits(value)&math.MaxInt32)
		}
		factors[i] = bfloat16.FromFloat32(math.Float32frombits(peak) / math.MaxInt8)
		if factors[i] == 0 {
			continue
		}
		inverse := 1 / float64(factors[i].Float32())
		for j, value := range block {
			into[j] = int8(max(-math.MaxInt8, min(math.MaxInt8, int32(math.RoundToEven(float64(value)*inverse)))))
		}
	}
	return Of(rounded, t.Shape.Dimensions...), Of(factors, rows, len(factors)/rows)
}

// Dequantize multiplies int8 values by the scales of their blocks, giving float32.
func Dequantize(values, scales Tensor) Tensor {
	rounded, factors := values.Flat().([]int8), scales.Floats()
	floats, size := make([]float32, len(rounded)), len(rounded)/len(factors)
	for i, factor := range factors {
		into := floats[i*size:][:size]
		for j, value := range rounded[i*size:][:size] {
			into[j] = float32(value) * factor
		}
	}
	return Of(floats, values.Shape.Dimensions...)
}
