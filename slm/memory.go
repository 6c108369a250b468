package slm

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/trainer"
)

// Memory is an estimate, in bytes, of the memory that training needs on each device: Weights, Optimizer,
// Activations and Total. MicroBatch, Recompute and LossChunk are the settings that it holds for.
type Memory = trainer.Memory

// Memory estimates what training c needs on its device, without reading data or compiling.
func (c Config) Memory() (need Memory, err error) {
	err = device.Try(func() error {
		job, err := c.job()
		if err == nil {
			need, err = c.place(job)
		}
		return err
	})
	return need, err
}

// fit chooses a job's recomputation, loss chunks and micro-batches for a memory limit.
func fit(job *trainer.Job, limit string) (Memory, error) {
	if limit == "" {
		return job.FitInto(job.Device.FreeMemory(), false)
	}
	bytes, err := humanize.ParseBytes(limit)
	if err != nil || bytes == 0 || bytes > 1<<60 || strings.Contains(limit, ",") { // ParseBytes would read 1,5 as 15
		return Memory{}, fmt.Errorf("memory is %q; it must be a size such as 1.5GiB or 500MB", limit)
	}
	return job.FitInto(int64(bytes), true)
}
