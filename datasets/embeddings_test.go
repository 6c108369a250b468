package datasets

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/nlpodyssey/safetensors"

	"github.com/slmlab/slmlab/datasets/internal/hubtest"
	"github.com/slmlab/slmlab/datasets/tokenizer"
)

// tensorFile has a [rows, 2] matrix under each name, with row i equal to (i, last).
func tensorFile(rows int, last float32, names ...string) []byte {
	var data []byte
	for i := range rows {
		data = must(binary.Append(data, binary.LittleEndian, []float32{float32(i), last}))
	}
	views := map[string]safetensors.TensorView{}
	for _, name := range names {
		views[name] = must(safetensors.NewTensorView(safetensors.F32, []uint64{uint64(rows), 2}, data))
	}
	return must(safetensors.Serialize(views, nil))
}

func TestASubsetGetsItsOwnRowsOfGPT2(t *testing.T) {
	hubtest.Start(t, "openai-community/gpt2", map[string][]byte{"model.safetensors": tensorFile(gpt2Size, -1, "wpe.weight", "wte.weight")})
	_, _, err := Embeddings(t.Context(), "gpt2", byteTokenizer, nil)
	wantError(t, err, "do not fit", "gpt2-16k")

	known := gpt2Fingerprints
	gpt2Fingerprints = []string{byteTokenizer.Fingerprint()} // it stands in for gpt2-16k
	t.Cleanup(func() { gpt2Fingerprints = known })
	table, width, err := Embeddings(t.Context(), "gpt2", byteTokenizer, nil)
	if err != nil || width != 2 || len(table) != 257*2 || !slices.Equal(table[254*2:], []float32{254, -1, 255, -1, 50256, -1}) {
		t.Errorf("got %d values of width %d, %v", len(table), width, err)
	}
}

func TestLocalEmbeddings(t *testing.T) {
	load := func(content []byte) ([]float32, error) {
		table, _, err := Embeddings(t.Context(), file(t, "e.safetensors", string(content)), byteTokenizer, nil)
		return table, err
	}
	if table := must(load(tensorFile(257, -1, "anything"))); table[256*2] != 256 {
		t.Errorf("the last row is %v", table[256*2:])
	}
	for kind, bits := range map[safetensors.DType][]byte{safetensors.F16: {0x00, 0xbe}, safetensors.BF16: {0xc0, 0xbf}} {
		view := must(safetensors.NewTensorView(kind, []uint64{257, 1}, slices.Repeat(bits, 257)))
		if table := must(load(must(safetensors.Serialize(map[string]safetensors.TensorView{"e": view}, nil)))); table[256] != -1.5 {
			t.Errorf("%s: got %v", kind, table[256])
		}
	}
	for want, content := range map[string][]byte{
		"50257 rows and the tokenizer 257": tensorFile(gpt2Size, 0, "wte.weight"),
		`matrices ["a" "b"]`:               tensorFile(257, 0, "a", "b"),
		"not a whole .safetensors":         tensorFile(257, 0, "a")[:500],
		"holds NaN":                        tensorFile(257, float32(math.NaN()), "a"),
		"empty":                            nil,
	} {
		_, err := load(content)
		wantError(t, err, "e.safetensors", want)
	}
	_, _, err := Embeddings(t.Context(), "gpt3", byteTokenizer, nil)
	wantError(t, err, "give gpt2 or")
}

// This test downloads GPT-2 (548 MB) only if SLMLAB_TEST_DOWNLOAD is set. Otherwise it runs when the cache has it.
func TestRealGPT2Embeddings(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if os.Getenv("SLMLAB_TEST_DOWNLOAD") == "" {
		cancel()
	}
	load := func(name string) []float32 {
		var table []float32
		vocabulary, err := tokenizer.Load(ctx, name)
		if err == nil {
			table, _, err = Embeddings(ctx, "gpt2", vocabulary, nil)
		}
		if errors.Is(err, context.Canceled) {
			t.Skip("GPT-2 is not in the cache")
		}
		return must(table, err)
	}
	const width = 768
	all, subset := load(tokenizer.GPT2), load(tokenizer.GPT2Subset)
	// The values are those that Python's safetensors reads.
	if len(all) != gpt2Size*width || all[0] != -0.11010301113128662 || all[len(all)-1] != 0.12067824602127075 {
		t.Fatalf("%d values, from %v to %v", len(all), all[0], all[len(all)-1])
	}
	if !slices.Equal(subset, slices.Concat(all[:16383*width], all[50256*width:])) {
		t.Error("gpt2-16k has other rows")
	}
}
