package modelfile

import (
	"fmt"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// scaleSuffix, after the name of an int8 matrix, names its scales.
const scaleSuffix = ":scale"

// Round returns weights as they are stored in a smaller type. Vectors stay in
// float32, and with int8 so does all that is not a matrix.
func Round(weights tensor.Set, dtype dtypes.DType) (tensor.Set, error) {
	if err := weights.CheckFinite(); err != nil {
		return nil, err
	}
	rounded := tensor.Set{}
	for name, t := range weights {
		switch rank := t.Shape.Rank(); {
		case dtype == dtypes.Int8 && rank == 2:
			rounded[name], rounded[name+scaleSuffix] = t.Quantize()
		case dtype == dtypes.Int8 || rank < 2:
			rounded[name] = t.As(dtypes.Float32)
		default:
			if rounded[name] = t.As(dtype); !rounded[name].Finite() {
				return nil, fmt.Errorf("the tensor %s has values too large for %s; use another dtype", name, dtype)
			}
		}
	}
	return rounded, nil
}

// widen replaces each int8 matrix and its scales by the numbers that they stand for.
func widen(weights tensor.Set) error {
	for name, t := range weights {
		if t.Shape.DType != dtypes.Int8 {
			continue
		}
		scales, ok := weights[name+scaleSuffix]
		if !ok {
			return fmt.Errorf("the tensor %s holds int8, and its scales %s are missing", name, name+scaleSuffix)
		}
		if t.Shape.Rank() != 2 || scales.Shape.Rank() != 2 || !scales.Shape.DType.IsFloat() || scales.Shape.Dim(0) != t.Shape.Dim(0) || t.Shape.Dim(1)%scales.Shape.Dim(1) != 0 {
			return fmt.Errorf("the tensor %s is %s, which does not fit its scales %s", name, t.Shape, scales.Shape)
		}
		weights[name] = tensor.Dequantize(t, scales)
		delete(weights, name+scaleSuffix)
	}
	return nil
}
