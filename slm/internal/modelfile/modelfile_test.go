package modelfile

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/deltaslm"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
	"github.com/slmlab/slmlab/slm/neon"
)

var builtIn = []arch.Model{neon.Config{}, deltaslm.Config{}}

func small() Model {
	weights := testkit.Must(Round(testkit.Weights(testkit.Neon(), 1), dtypes.Int8))
	return Model{Config: testkit.Neon(), Weights: weights, Tokenizer: testkit.Must(tokenizer.Load(context.Background(), tokenizer.Bytes))}
}

func TestLoadNamesTheFileThatIsCutShort(t *testing.T) {
	for _, name := range []string{ConfigFile, WeightsFile, TokenizerFile} {
		dir := t.TempDir()
		testkit.Check(t, small().Save(dir))
		whole := testkit.Must(os.Stat(filepath.Join(dir, name))).Size()
		for _, size := range []int64{whole - 3, 20, 0} {
			testkit.Check(t, os.Truncate(filepath.Join(dir, name), size))
			if _, err := Load(dir, builtIn); err == nil || !strings.Contains(err.Error(), name) {
				t.Errorf("%d bytes of %s gave the error %v", size, name, err)
			}
		}
	}
}

func TestLoadNamesTheTensorThatDoesNotFit(t *testing.T) {
	const table, gain = "token_emb.weight", "ln_f.weight"
	for want, change := range map[string]func(m *Model){
		"ln_f.weight [16], which the config calls for, is missing": func(m *Model) { delete(m.Weights, gain) },
		"ln_f.weight is [2]":            func(m *Model) { m.Weights[gain] = tensor.Of([]float32{1, 2}, 2) },
		"ln_f.weight holds Int32":       func(m *Model) { m.Weights[gain] = tensor.Of(make([]int32, 16), 16) },
		"spare has no place":            func(m *Model) { m.Weights["spare"] = m.Weights[gain] },
		"token_emb.weight holds int8":   func(m *Model) { delete(m.Weights, table+scaleSuffix) },
		"does not fit its scales":       func(m *Model) { m.Weights[table+scaleSuffix] = tensor.Of(make([]float32, 257*3), 257, 3) },
		"the config calls for [257 32]": func(m *Model) { m.Config = testkit.Must(arch.With(m.Config, map[string]any{"width": 32})) },
		"the model's vocab is 300":      func(m *Model) { m.Config = testkit.Must(arch.With(m.Config, map[string]any{"vocab": 300})) },
	} {
		m, dir := small(), t.TempDir()
		change(&m)
		testkit.Check(t, m.Save(dir))
		if _, err := Load(dir, builtIn); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

// FuzzConfig checks that listing a config's weights allocates little, however large it says they are.
func FuzzConfig(f *testing.F) {
	f.Add(string(testkit.Must(EncodeConfig(testkit.Delta()))))
	f.Add(`{"format":1,"architecture":"neon213","context":16777216,"vocab":16777216,"width":65536,"heads":1,"hidden":65536,"layers":3,"kernel":256}`)
	f.Add(`{"format":1,"architecture":"deltaslm","context":9,"vocab":9,"width":65536,"heads":1,"hidden":65536,"passes":[9],"depth_cycles":[1e300],` +
		`"order":65536,"state":65536,"basis":"sine","tracker":true,"rope":true}`)
	f.Fuzz(func(t *testing.T, text string) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if config, err := DecodeConfig([]byte(text), builtIn); err == nil {
			if specs, err := arch.Weights(config); err == nil && CheckWeights(specs, nil) == nil {
				t.Error("a model has no weights")
			}
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 256<<20 {
			t.Errorf("it took %d MiB", (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	})
}
