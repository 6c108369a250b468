package tensor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/dtypes/bfloat16"
	"github.com/gomlx/compute/dtypes/float16"
	"github.com/gomlx/compute/shapes"
)

// Finite reports whether a floating-point tensor has no NaN and no infinity.
func (t Tensor) Finite() bool {
	switch flat := t.Flat().(type) {
	case []float16.Float16:
		return noneHas(flat, 0x1f<<10)
	case []bfloat16.BFloat16:
		return noneHas(flat, 0xff<<7)
	default:
		return noneHas(Tensor{shapes.Make(dtypes.Uint32, t.Shape.Size()), t.Data}.Flat().([]uint32), 0xff<<23)
	}
}

// noneHas reports whether no value has all the bits of its exponent set.
func noneHas[Bits ~uint16 | uint32](values []Bits, exponent Bits) bool {
	for _, value := range values {
		if value&exponent == exponent {
			return false
		}
	}
	return true
}

// CheckFinite returns an error that names the first of these floating-point tensors that is not Finite.
func (s Set) CheckFinite() error {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if !s[name].Finite() {
			return fmt.Errorf("the tensor %s holds NaN or infinity: it is damaged, or its training diverged", name)
		}
	}
	return nil
}
