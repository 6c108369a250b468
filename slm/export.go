package slm

import (
	"fmt"
	"strings"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/slm/internal/modelfile"
)

var exportTypes = map[string]dtypes.DType{"fp32": dtypes.Float32, "fp16": dtypes.Float16, "bf16": dtypes.BFloat16, "int8": dtypes.Int8}

// Export writes the model as a model folder, which must be new or empty, with
// its matrices in "fp32", "fp16", "bf16" or "int8". Norms, biases, amplitudes,
// frequencies and phases stay in float32. Load reads all four.
func (m *Model) Export(dir, dtype string) error {
	target, known := exportTypes[strings.ToLower(dtype)]
	if !known {
		return fmt.Errorf("dtype is %q; it must be fp32, fp16, bf16 or int8", dtype)
	}
	rounded, err := modelfile.Round(m.stored.Weights, target)
	if err != nil {
		return err
	}
	return modelfile.Model{Config: m.stored.Config, Weights: rounded, Tokenizer: m.stored.Tokenizer}.SaveNew(dir)
}
