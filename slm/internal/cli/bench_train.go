package cli

import (
	"fmt"
	"os/exec"

	"github.com/slmlab/slmlab/slm"
)

type whenReadyFlag struct {
	WhenReady string `placeholder:"COMMAND" help:"Shell command to run between compiling and timing, so that benchmarks can compile together and be timed apart."`
}

// wait runs the command, if there is one.
func (f whenReadyFlag) wait(e *env) error {
	if f.WhenReady == "" {
		return nil
	}
	if err := exec.CommandContext(e.ctx, "sh", "-c", f.WhenReady).Run(); err != nil {
		return fmt.Errorf("the command of --when-ready, %q: %w", f.WhenReady, err)
	}
	return nil
}

type benchTrainCommand struct {
	presetFlags
	runFlags
	whenReadyFlag
}

func (c benchTrainCommand) Run(e *env) error {
	config, settings, err := c.config(e, c)
	if err != nil {
		return err
	}
	if settings["steps"] == nil {
		config.Steps = 0 // a preset's is a whole run
	}
	var waitErr error
	speed, err := slm.BenchTrain(e.ctx, config, func() { waitErr = c.wait(e) })
	if err != nil {
		return err
	} else if waitErr != nil {
		return waitErr
	}
	return e.print(speed, "%.2f ms a step, %.0f tokens/s; ready after %.1f s; peak %.2f GiB, whole process %.2f GiB\n",
		speed.StepMillis, speed.TokensPerSecond, speed.ReadySeconds, speed.PeakGiB, speed.ProcessGiB)
}
