package experiments_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/experiments"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// The stored results must be those of today's presets and configs, and those that the manual reports.
func TestResultsFitTheirConfigsAndTheManual(t *testing.T) {
	manual := string(testkit.Must(os.ReadFile("../../docs/experiments.md")))
	for _, name := range []string{experiments.DeltaSLM, experiments.Neon, experiments.NeonSameTime, experiments.NeonSecondSeed} {
		for _, run := range testkit.Must(experiments.Load(name)).Runs {
			settings := slm.Settings{"preset": run.Name}
			if name != experiments.DeltaSLM {
				settings = testkit.Must(slm.ReadSettings(filepath.Join("neon213", run.Name+".toml")))
			}
			parameters := arch.Trained(testkit.Must(arch.Weights(testkit.Must(settings.Config()).Model)))
			if loss := fmt.Sprintf("%.3f", run.ValidationLoss); parameters != run.Parameters || !strings.Contains(manual, loss) {
				t.Errorf("%s of %s has %d parameters where %d are stored, or the manual lacks its loss %s", run.Name, name, parameters, run.Parameters, loss)
			}
		}
	}
}
