package decode_test

import (
	"flag"
	"testing"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/decode"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

var fullSize = flag.Bool("full", false, "decode the presets at their own width and vocabulary, which takes a minute")

func TestEveryPresetDecodesLikeWholePasses(t *testing.T) {
	for _, name := range slm.Presets() {
		t.Run(name, func(t *testing.T) {
			m, requests := testkit.Must(slm.Preset(name)).Model, decode.Requests()[:3]
			if !*fullSize {
				t.Parallel()
				m = testkit.Must(arch.With(m, map[string]any{"width": 16, "heads": 2, "hidden": 24, "vocab": 257}))
				requests = requests[2:]
			}
			e := testkit.Must(decode.New(t.Context(), decode.Setup{
				Model: m, Weights: testkit.Weights(m, 1), EndOfText: 256, Device: testkit.CPU(), Matrices: dtypes.Float32,
			}))
			defer e.Free()
			for i, r := range requests {
				worst := decode.DecodingError(t, e, r)
				if t.Logf("request %d: within %.2g", i, worst); !(worst <= 1e-4) {
					t.Errorf("request %d: a logit is off by more than 1e-4", i)
				}
			}
		})
	}
}
