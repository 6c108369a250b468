// Package experiments holds the comparisons that docs/experiments.md reports, as `slm compare` stored them.
package experiments

import (
	"embed"
	"fmt"

	"github.com/slmlab/slmlab/slm"
)

// The comparisons.
const (
	// DeltaSLM is its authors' six models.
	DeltaSLM = "deltaslm"
	// Neon is neon213 at full size, grown, without its convolutions, and without its intent gate.
	Neon = "neon213"
	// NeonSameTime is the full-size neon213 with only the seconds that the grown one took.
	NeonSameTime = "neon213-same-time"
	// NeonSecondSeed is the full-size neon213 with another seed.
	NeonSecondSeed = "neon213-seed-1"
)

//go:embed *.json
var results embed.FS

// Load returns one of the comparisons.
func Load(name string) (slm.Comparison, error) {
	file, err := results.Open(name + ".json")
	if err != nil {
		return slm.Comparison{}, fmt.Errorf("there is no experiment %q; there are %q", name, []string{DeltaSLM, Neon, NeonSameTime, NeonSecondSeed})
	}
	defer file.Close()
	return slm.ReadComparison(file)
}
