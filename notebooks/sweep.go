//go:build ignore

// Sweep trains a small neon213 at several learning rates, and draws the results. Run it from any folder:
//
//	slm notebook run sweep.go [-steps N] [RATE…]
//
// Each rate is a named run, so a second call trains only the rates that are new.
package main

import (
	"flag"
	"fmt"
	"log"
	"slices"
	"strconv"

	"github.com/janpfeifer/must"

	"github.com/slmlab/slmlab/kernel"
	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/neon"
)

func main() {
	log.SetFlags(0)
	steps := flag.Int("steps", 200, "steps in each run")
	flag.Parse()

	var runs []kernel.Run
	table := kernel.Table{Header: []string{"Muon's rate", "validation loss"}}
	losses := plot.Series{Points: true}
	for _, rate := range rates(flag.Args()) {
		run := kernel.Run{
			Name:  fmt.Sprint("rate-", rate),
			Model: neon.Config{Context: 64, Vocab: 257, Width: 64, Heads: 2, Hidden: 128, Layers: 2, Kernel: 3},
			Steps: *steps, Batch: 8, Optimizer: slm.Optimizer{MuonRate: rate},
		}
		result, err := run.Result()
		if err != nil {
			log.Fatal(err)
		}
		runs = append(runs, run)
		table.Add(rate, result.ValidationLoss)
		losses.X, losses.Y = append(losses.X, rate), append(losses.Y, result.ValidationLoss)
	}
	must.M(kernel.Show(kernel.Compare(runs...)))
	must.M(kernel.Show(plot.Lines{Title: "Loss by rate", X: "Muon's rate", Y: "validation loss", LogX: true, Series: []plot.Series{losses}}, table))
}

// rates reads the arguments, in rising order.
func rates(arguments []string) (rates []float64) {
	if len(arguments) == 0 {
		return []float64{0.001, 0.005, 0.02, 0.1, 0.5}
	}
	for _, argument := range arguments {
		rate, err := strconv.ParseFloat(argument, 64)
		if err != nil || !(rate > 0) {
			log.Fatalf("the rate is %q; it must be a number above 0, such as 0.01", argument)
		}
		rates = append(rates, rate)
	}
	slices.Sort(rates)
	return slices.Compact(rates)
}
