package tensor

import (
	"fmt"
	"maps"
	"math"
	"slices"
)

// Finite reports whether a floating-point tensor has no NaN and no infinity.
func (t Tensor) Finite() bool {
	const exponent = 0xff << 23
	for _, value := range t.Floats() {
		if math.Float32bits(value)&exponent == exponent {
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
