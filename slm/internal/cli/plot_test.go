package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

func TestPlotWritesAPage(t *testing.T) {
	dir := t.TempDir()
	const steps = `{"step":1,"loss":3,"layers":1}` + "\n" + `{"step":2,"loss":2,"layers":2}` + "\n"
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "metrics.jsonl"), []byte(steps), 0o666))
	for line, titles := range map[string][]string{
		"loss --model DIR": {"2 layers"},
		"surface harmonics tracker --model DELTA --stage 1 --matrix Up --pass 0.5 --prompt </script>": {
			"ΔW of up, stage 1", "harmonic by harmonic", "token by token",
		},
		"taps attention intent gates participation surprise --model NEON --prompt </script>": {
			"Convolution taps", "layer 1, head 1", "Intent gate", "MLP gate", "Participation ratio", "Token surprise",
		},
		"taps --model NEON --model NEON --convolution blocks.1.attn.conv_k": {"Taps of blocks.1.attn.conv_k"},
	} {
		if output, ok := onModels(t, dir, "plot "+line+" --out DIR/new/page.html --json", ""); !ok || !strings.Contains(output, `"out":`) {
			t.Fatalf("%s printed %s", line, output)
		}
		page := string(testkit.Must(os.ReadFile(filepath.Join(dir, "new", "page.html"))))
		figures := strings.Split(page, `<script type="`+plot.MIMEType+`">`)[1:]
		if len(figures) != len(titles) {
			t.Fatalf("%s drew %d figures", line, len(figures))
		}
		for i, title := range titles {
			if figure, _, _ := strings.Cut(figures[i], "</script>"); !strings.Contains(figure, title) || !strings.HasSuffix(figure, "}") {
				t.Errorf("%s: figure %d lacks %q, or is cut short", line, i, title)
			}
		}
	}
}

func TestPlotSaysWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	for line, want := range map[string]string{
		"pie --model NEON":                            "surface",
		"loss --model NEON":                           "not a run folder",
		"surface --model NEON":                        "only DeltaSLM",
		"surface --model DELTA --stage 9":             "stage is 9",
		"surface --model DELTA --pass 99":             "pass is 99",
		"surface --model DELTA --part half":           "delta, base or sum",
		"surface --model DELTA --model DELTA":         "one model",
		"harmonics --model DELTA --part base":         "only ΔW",
		"taps --model DELTA":                          "no convolutions",
		"taps --model NEON --convolution x":           "blocks.0.attn.conv_q",
		"attention --model NEON":                      "--prompt",
		"attention --model NEON --prompt a --layer 7": "layer is 7",
		"intent --model DELTA --prompt a":             "intent",
		"surprise --model NEON --prompt a":            "at least 2 tokens",
		"taps --model NEON --out DIR/taps.png":        ".html",
	} {
		if output, ok := onModels(t, dir, "plot --out DIR/page.html "+line, ""); ok || !strings.Contains(output, want) {
			t.Errorf("%s printed %q, without %q", line, output, want)
		}
	}
	if pages := testkit.Must(filepath.Glob(filepath.Join(dir, "[^.]*"))); len(pages) > 0 {
		t.Errorf("failures left %v", pages)
	}
}
