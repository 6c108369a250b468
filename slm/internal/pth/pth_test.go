package pth

import (
	"archive/zip"
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

var checkpoint = testkit.Must(os.ReadFile(filepath.Join("..", "..", "testdata", "neonbench-pth", "model.pth")))

func read(data []byte) (tensor.Set, error) { return Read(bytes.NewReader(data), int64(len(data))) }

func zipOf(files map[string]string) []byte {
	var data bytes.Buffer
	w := zip.NewWriter(&data)
	for name, contents := range files {
		testkit.Must(io.WriteString(testkit.Must(w.Create("model/"+name)), contents))
	}
	w.Close()
	return data.Bytes()
}

// pickled is {"w": a tensor} over the storage "0", with its offset, shape and strides given as opcodes.
func pickled(layout string) string {
	return "}U\x01wctorch._utils\n_rebuild_tensor_v2\n((U\x07storagectorch\nFloatStorage\nU\x010tQ" + layout + "tRs"
}

func withStorage(pickle string) []byte {
	return zipOf(map[string]string{"data.pkl": pickle, "data/0": string(tensor.Of([]float32{0, 1, 2, 3, 4, 5, 6}, 7).Data)})
}

const transposed = "K\x01(K\x03K\x02t(K\x01K\x03t"

func TestViewsAndWrappers(t *testing.T) {
	for _, pickle := range []string{
		pickled(transposed) + ".",
		"}U\x05model" + pickled(transposed) + "sU\x04argscargparse\nNamespace\n)\x81}bs.",
		strings.Replace(pickled(transposed), "\x01w", "\x0b_orig_mod.w", 1) + ".",
	} {
		if got := testkit.Must(read(withStorage(pickle)))["w"]; !slices.Equal(got.Floats(), []float32{1, 4, 2, 5, 3, 6}) {
			t.Errorf("%q gave %v", pickle, got.Floats())
		}
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	damaged := slices.Clone(checkpoint)
	damaged[len(damaged)/2]++
	for want, files := range map[string][][]byte{
		"cut short":            {nil, checkpoint[:len(checkpoint)/2], withStorage("X\xff\xff\xff\x7fa"), withStorage("\x95\xff\xff\xff\xff\xff\xff\xff\x7f")},
		"is damaged":           {damaged},
		`run "os.system"`:      {withStorage("cos\nsystem\n(U\x04truetR.")},
		"opcode":               {withStorage("\x8e\xff\xff\xff\xff\xff\xff\xff\x7f")},
		"no state_dict":        {withStorage("]."), withStorage("}.")},
		"not a plain tensor":   {withStorage("}U\x01wK\x01s.")},
		`lacks "data/0"`:       {zipOf(map[string]string{"data.pkl": pickled(transposed) + "."})},
		"far more":             {zipOf(map[string]string{"data.pkl": pickled(transposed) + ".", "data/0": strings.Repeat("\x00", 1<<20)})},
		`"w": its shape [3 2]`: {withStorage(pickled("K\x02"+transposed[2:]) + ".")},
		"does not fit":         {withStorage(pickled("K\x00(J\xff\xff\xff\x7ft(K\x00t") + "."), withStorage(pickled("K\x00(K\x02t(J\xff\xff\xff\xfft") + ".")},
	} {
		for i, file := range files {
			if _, err := read(file); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("file %d: got the error %v, want one with %q", i, err, want)
			}
		}
	}
}

func TestNeonNamesTheTensorThatIsWrong(t *testing.T) {
	state := testkit.Must(read(checkpoint))
	state["head.weight"] = state["head.weight"].As(dtypes.Float32) // an equal copy
	if c, _, err := Neon(state); err != nil || c.Layers != 2 || c.Heads != 2 || c.Kernel != 9 || c.Context != 256 {
		t.Fatalf("got %+v, %v", c, err)
	}
	for name, replacement := range map[string]tensor.Tensor{
		"head.weight": tensor.Zeros(state["head.weight"].Shape), "freqs_sin": state["freqs_cos"], "freqs_cos": {},
		"blocks.1.mlp.w2.weight": state["blocks.1.mlp.w1.weight"], "blocks.1.ln2.weight": {}, "blocks.0.extra": state["ln_f.weight"],
	} {
		changed := maps.Clone(state)
		if changed[name] = replacement; replacement.Data == nil {
			delete(changed, name)
		}
		if _, _, err := Neon(changed); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("a wrong %s gave the error %v", name, err)
		}
	}
}

// FuzzPickle puts its input inside a sound archive, since a checksum would stop nearly every change to a whole file.
func FuzzPickle(f *testing.F) {
	f.Add(pickled(transposed) + ".")
	f.Add("\x80\x04\x95\x02\x00\x00\x00\x00\x00\x00\x00}.")
	f.Fuzz(func(t *testing.T, pickle string) { readsSoundly(t, withStorage(pickle)) })
}

func FuzzArchive(f *testing.F) {
	f.Add(withStorage(pickled(transposed) + "."))
	f.Fuzz(readsSoundly)
}

func readsSoundly(t *testing.T, file []byte) {
	state, _ := read(file)
	for name, got := range state {
		if int64(len(got.Data)) != got.Shape.ByteSize() || len(got.Data) > mostExpansion*len(file) {
			t.Errorf("%s is %s, in %d bytes", name, got.Shape, len(got.Data))
		}
	}
	if _, _, err := Neon(state); err == nil && len(state) < 18 {
		t.Errorf("%d tensors made a model", len(state))
	}
}
