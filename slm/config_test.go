package slm_test

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/deltaslm"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

const configFile = `preset = "deltaslm-tiny"
data = "books"
steps = 40

[model]
passes = [2, 3]
depth_cycles = [1, 2.5]
tracker = false

[optimizer]
clip = 0
groups.phase.rate = 0.5

[[growth]]
batch = 2
steps = 1
`

func configFrom(t *testing.T, text string) (slm.Config, error) {
	settings, err := slm.ReadSettings(written(t, "run.toml", []byte(text)))
	if err != nil {
		return slm.Config{}, err
	}
	return settings.Config()
}

func TestConfigFilesAsPeopleSaveThem(t *testing.T) {
	want := testkit.Must(slm.Preset("deltaslm-tiny"))
	m := want.Model.(deltaslm.Config)
	m.Passes, m.DepthCycles, m.Tracker = []int{2, 3}, []float64{1, 2.5}, false
	want.Model, want.Data, want.Steps, want.Growth = m, []string{"books"}, 40, []slm.Stage{{Batch: 2, Steps: 1}}
	want.Optimizer = slm.Optimizer{Clip: new(0.0), Groups: map[string]slm.Group{"phase": {Rate: new(0.5)}}}
	for name, text := range map[string]string{
		"clean":    configFile,
		"Windows":  "\uFEFF" + strings.ReplaceAll(configFile, "\n", "\r\n"),
		"UTF-16":   testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(configFile)),
		"capitals": strings.NewReplacer("preset", "Preset", "[model]", "[Model]", "passes", "PASSES", "deltaslm", "DeltaSLM").Replace(configFile),
	} {
		if got, err := configFrom(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v and the error %v", name, got, err)
		}
	}
}

func TestMistakesInAConfigFileAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"steps = 1\nbatch = ":   "line 2",
		"stepz = 1":             `"stepz"`,
		"steps = 'many'":        "steps must be of type int",
		"preset = 'gpt'":        "the presets are",
		"[model]\npasses = [1]": `neon213: unknown field "passes"`,
		"[model]\nwidth = 1.5":  "width must be of type int",
		"optimizer.rate = nan":  "optimizer.rate is NaN",
		"steps = 0":             "steps is 0",
		"optimizer.rate = 0.0":  "optimizer.rate is 0",
	} {
		if _, err := configFrom(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave the error %v, want one with %q", text, err, want)
		}
	}
}
