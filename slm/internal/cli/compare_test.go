package cli

import (
	"os"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/slm/internal/testkit"
)

func TestCompare(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Check(t, os.WriteFile("Ungated.TOML", []byte("\uFEFFmodel.no_intent_gate = true\r\n"), 0o666))
	got := result(t, "compare Neon213-Tiny Ungated.TOML --steps 3 --validation-tokens 16"+small)
	runs := got["runs"].([]any)
	gated, ungated := runs[0].(map[string]any), runs[1].(map[string]any)
	const gate = 8*8 + 8*5 // its rows of the input matrix, and its taps
	if got["tokens"] != 48.0 || ungated["name"] != "Ungated" || gated["parameters"].(float64)-ungated["parameters"].(float64) != gate {
		t.Errorf("compare gave %v", got)
	}
	if page := string(testkit.Must(os.ReadFile(got["curves"].(string)))); !strings.Contains(page, "Loss by seconds") || !strings.Contains(page, "Ungated") {
		t.Error("the page lacks the curves")
	}
	result(t, "grow --model runs/compare/Ungated --layers 2 --kernel 7 --out grown")
	if tokens := result(t, "generate --model grown --prompt a --tokens 3 --temperature 0 --device cpu")["tokens"].([]any); len(tokens) != 3 {
		t.Errorf("without the gate it wrote %v", tokens)
	}
}

func TestTrainedModelsByName(t *testing.T) {
	t.Chdir(t.TempDir())
	const line = " --prompt The --tokens 4 --temperature 0 --device cpu"
	want := result(t, "generate --model deltaslm-mini"+line)["text"]
	result(t, "export --model DeltaSLM-Mini --out neon213-mini")
	if got := result(t, "generate --model neon213-mini"+line)["text"]; got != want {
		t.Errorf("a folder with the name of ours wrote %q, want %q", got, want)
	}
	tuned := result(t, "train --from deltaslm-mini --steps 1 --batch 1 --context 16 --device cpu")
	if tuned["validation_loss"].(float64) > 7 || !strings.HasSuffix(tuned["out"].(string), "deltaslm-mini-tuned") {
		t.Errorf("fine-tuning gave %v", tuned)
	}
}
