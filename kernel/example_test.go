package kernel_test

import (
	"math"

	"github.com/janpfeifer/must"

	"github.com/slmlab/slmlab/kernel"
)

func ExampleTable() {
	table := kernel.Table{Header: []string{"model", "parameters", "loss"}}
	table.Add("neon213", 26491264, 3.6912)
	table.Add("tiny", -512, 11.5)
	must.M(kernel.Show(table))
	// Output:
	// model    parameters   loss
	// neon213  26,491,264  3.691
	// tiny           -512   11.5
}

func ExampleSurprise() {
	must.M(kernel.Show(kernel.Surprise([]string{"The", " Sun", " sang"}, []float64{math.Log(0.5), math.Log(1.0 / 1024)})))
	// Output:
	// Token surprise (grey is 0, reddest is 10 bits)
	// The| Sun[1] sang[10]
}
