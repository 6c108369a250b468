package tensor

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"pgregory.net/rapid"
)

func TestQuantizeIsWithinHalfAStepAndStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		columns := rapid.SampledFrom([]int{1, 5, BlockSize, 2 * BlockSize}).Draw(t, "columns")
		floats := rapid.SliceOfN(rapid.Float32Range(-1e30, 1e30), 2*columns, 2*columns).Draw(t, "floats")
		values, scales := Of(floats, 2, columns).Quantize()
		back := Dequantize(values, scales)
		for i, got := range back.Floats() {
			if step := scales.Floats()[i*scales.Shape.Size()/len(floats)]; math.Abs(float64(got-floats[i])) > 0.501*float64(step)+1e-35 {
				t.Fatalf("%g became %g, with steps of %g", floats[i], got, step)
			}
		}
		for i, again := range Dequantize(back.Quantize()).Floats() {
			if math.Abs(float64(again-back.Floats()[i])) > 1e-35 {
				t.Fatalf("%g became %g the second time", back.Floats()[i], again)
			}
		}
	})
}

func TestHalfPrecisionRoundsToTheNearest(t *testing.T) {
	for dtype, c := range map[dtypes.DType][2][]float32{
		dtypes.Float16:  {{1 + 0x1.8p-11, 0x1.8p-24, -0x1p-20}, {1 + 0x1p-10, 0x1p-23, -0x1p-20}},
		dtypes.BFloat16: {{1 + 0x1.8p-8, 1 + 0x1p-9, -2}, {1 + 0x1p-7, 1, -2}},
	} {
		if got := Of(c[0], 3).As(dtype).Floats(); !slices.Equal(got, c[1]) {
			t.Errorf("%s: got %v, want %v", dtype, got, c[1])
		}
	}
}

func TestFinite(t *testing.T) {
	for _, dtype := range []dtypes.DType{dtypes.Float32, dtypes.Float16, dtypes.BFloat16} {
		for _, value := range []float64{0, -65000, 1e-7, math.Inf(-1), math.NaN()} {
			if got := Of([]float32{1, float32(value)}, 2).As(dtype).Finite(); got != (math.Abs(value) < 1e9) {
				t.Errorf("%g in %s is finite: %v", value, dtype, got)
			}
		}
	}
}

// FuzzParse checks that whatever is read can be used, and comes back the same from Write.
func FuzzParse(f *testing.F) {
	var file bytes.Buffer
	if err := Write(&file, Set{"a": Of([]int8{1, 2, 3}, 1, 3), "b": Of([]float32{1, 2}, 2).As(dtypes.Float16)}, map[string]string{"k": "v"}); err != nil {
		f.Fatal(err)
	}
	f.Add(file.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		tensors, _, err := Parse(data)
		if err != nil {
			return
		}
		for name, got := range tensors {
			if reflect.ValueOf(got.Flat()).Len()*got.Shape.DType.Size() != len(got.Data) {
				t.Fatalf("%s is %s, in %d bytes", name, got.Shape, len(got.Data))
			}
		}
		var written bytes.Buffer
		if Write(&written, tensors, nil) == nil {
			if again, _, err := Parse(written.Bytes()); err != nil || Checksum(again) != Checksum(tensors) {
				t.Fatalf("it changed on being written (%v)", err)
			}
		}
	})
}
