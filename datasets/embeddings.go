package datasets

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes/float16"
	"github.com/nlpodyssey/safetensors"

	"github.com/slmlab/slmlab/datasets/internal/hub"
	"github.com/slmlab/slmlab/datasets/tokenizer"
)

const gpt2Size = 50257

// gpt2Fingerprints are those of gpt2 and gpt2-16k: in both, each token but the last has its id in GPT-2, and the last is end-of-text.
var gpt2Fingerprints = []string{"e53b82b15e163e6ad4ddca3da189305a", "68da3066df4a1db1e15a9d80267ad0fb"}

// Embeddings returns a [t.Size(), width] table. source is "gpt2", for the token embeddings of openai-community/gpt2, which are
// downloaded once, or a .safetensors file with a wte.weight or a single matrix. GPT-2's table fits gpt2 and gpt2-16k;
// any other must have one row for each token.
func Embeddings(ctx context.Context, source string, t *tokenizer.Tokenizer, p Progress) (table []float32, width int, err error) {
	isGPT2 := slices.Contains(gpt2Fingerprints, t.Fingerprint())
	path := source
	if source == tokenizer.GPT2 {
		if !isGPT2 {
			return nil, 0, fmt.Errorf("GPT-2's embeddings do not fit this tokenizer of %d tokens: use the tokenizer gpt2 or gpt2-16k", t.Size())
		}
		client, err := hub.New()
		if err != nil {
			return nil, 0, err
		}
		if path, err = client.Fetch(ctx, hub.GPT2("model.safetensors"), reporter(p, "downloading GPT-2")); err != nil {
			return nil, 0, err
		}
	}
	data, err := mapFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, fmt.Errorf("no embeddings %q: give gpt2 or the path of a .safetensors file", source)
	}
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, data.Unmap()) }()
	if table, width, err = embeddingRows(data, t.Size(), isGPT2); err != nil {
		return nil, 0, fmt.Errorf("%s: %w", source, err)
	}
	return table, width, nil
}

func embeddingRows(file []byte, size int, isGPT2 bool) (table []float32, width int, err error) {
	matrix, err := findEmbedding(file)
	if err != nil {
		return nil, 0, err
	}
	rows, width := int(matrix.Shape()[0]), int(matrix.Shape()[1])
	if rows != size && (rows != gpt2Size || !isGPT2) {
		return nil, 0, fmt.Errorf("the table has %d rows and the tokenizer %d tokens: use the tokenizer that the table was trained with", rows, size)
	}
	number, ok := floatDecoders[matrix.DType()]
	if !ok {
		return nil, 0, fmt.Errorf("the table holds %s: save it as F32, F16 or BF16", matrix.DType())
	}
	data, step := matrix.Data(), int(matrix.DType().Size())
	table = make([]float32, 0, size*width)
	for _, part := range [][]byte{data[:(size-1)*width*step], data[(rows-1)*width*step:]} { // the last row is end-of-text's
		for ; len(part) > 0; part = part[step:] {
			table = append(table, number(part))
		}
	}
	if at := slices.IndexFunc(table, func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }); at >= 0 {
		return nil, 0, fmt.Errorf("the row of token %d holds %v: every value must be finite", at/width, table[at])
	}
	return table, width, nil
}

func findEmbedding(file []byte) (safetensors.TensorView, error) {
	tensors, err := safetensors.Deserialize(file)
	if err != nil {
		return safetensors.TensorView{}, fmt.Errorf("not a whole .safetensors file: %w", err)
	}
	var names []string
	for _, tensor := range tensors.Tensors() {
		if shape := tensor.TensorView.Shape(); len(shape) != 2 || shape[0] == 0 || shape[1] == 0 {
			continue
		}
		if tensor.Name == "wte.weight" || tensor.Name == "transformer.wte.weight" {
			return tensor.TensorView, nil
		}
		names = append(names, tensor.Name)
	}
	if len(names) != 1 {
		return safetensors.TensorView{}, fmt.Errorf("no wte.weight among its %d matrices %q: save the table under that name, or alone",
			len(names), names[:min(len(names), 10)])
	}
	only, _ := tensors.Tensor(names[0])
	return only, nil
}

var floatDecoders = map[safetensors.DType]func([]byte) float32{
	safetensors.F32:  func(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) },
	safetensors.F16:  func(b []byte) float32 { return float16.Float16(binary.LittleEndian.Uint16(b)).Float32() },
	safetensors.BF16: func(b []byte) float32 { return math.Float32frombits(uint32(binary.LittleEndian.Uint16(b)) << 16) },
}
