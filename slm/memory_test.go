package slm_test

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

var measured = flag.String("measured", "", "make TestRecomputingSavesMemoryOnTheCPU print the peak of `keep` or `recompute`")

// Each way has a process of its own, because a peak counts all that is resident.
func TestRecomputingSavesMemoryOnTheCPU(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the peak counts activations only under Linux")
	}
	if *measured != "" {
		m := testkit.Delta()
		m.Context, m.Width, m.Passes, m.DepthCycles = 512, 32, []int{4, 4, 2}, []float64{2, 2, 2}
		c := slm.Config{Model: m, Steps: 1, Batch: 8, Device: "cpu", Recompute: *measured == "recompute"}
		fmt.Println(testkit.Must(slm.BenchTrain(t.Context(), c, nil)).PeakGiB)
		return
	}
	peak := func(way string) (gib float64) {
		output := testkit.Must(exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-measured="+way).Output())
		testkit.Must(fmt.Sscan(string(output), &gib))
		return gib
	}
	if kept, recomputed := peak("keep"), peak("recompute"); recomputed > 0.6*kept {
		t.Errorf("recomputing takes %.2f GiB, and keeping everything %.2f", recomputed, kept)
	}
}
