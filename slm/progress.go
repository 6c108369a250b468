package slm

import (
	"fmt"
	"os"
	"sync"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
)

// Metrics describes one training step. It is also a line of a run's metrics.jsonl. Its fields are Step,
// Loss and ValidationLoss (pointers, nil if there is none), GradientNorm, RateScale, Tokens, Seconds, Layers and Kernel.
type Metrics = runfolder.Metrics

// Progress hears how a long call is getting on. Its methods are called one at a
// time, and should return quickly.
type Progress interface {
	datasets.Progress
	// Note is a line for the user, such as which device is used.
	Note(message string)
	// Step follows each training step of a run with the given number of steps.
	Step(metrics Metrics, steps int)
	// Sample is text that the model wrote after the given step.
	Sample(step int, text string)
}

// Quiet is a Progress that ignores everything. Embed it to implement only some methods.
type Quiet struct{}

// Advance implements Progress.
func (Quiet) Advance(string, int64, int64) {}

// Note implements Progress.
func (Quiet) Note(string) {}

// Step implements Progress.
func (Quiet) Step(Metrics, int) {}

// Sample implements Progress.
func (Quiet) Sample(int, string) {}

// unheard stands in for a missing Progress.
type unheard struct{ Quiet }

func orQuiet(p Progress) Progress {
	if p == nil {
		return unheard{}
	}
	return p
}

var warnOnce sync.Once

// openDevice says which device is used. A needlessly slow one is mentioned once even to a program that does not listen.
func openDevice(name string, progress Progress) (*device.Device, error) {
	d, err := device.Open(name)
	if err != nil {
		return nil, err
	}
	progress.Note("device: " + d.Description)
	if _, deaf := progress.(unheard); deaf && d.Handicapped {
		warnOnce.Do(func() { fmt.Fprintln(os.Stderr, "slmlab: device: "+d.Description) })
	}
	return d, nil
}
