package cli

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/slmlab/slmlab/slm/internal/device"
)

type doctorCommand struct {
	Install bool `help:"Download XLA's CUDA plugin and NVIDIA's libraries (4 GB on the disk) into ~/.local/lib/go-xla."`
}

// diagnosis has each thing's description, or what is wrong with it.
type diagnosis struct {
	Cores  int    `json:"cores"`
	SIMD   bool   `json:"simd"`
	GPU    string `json:"gpu"`
	Plugin string `json:"plugin"`
	CUDA   bool   `json:"cuda"` // whether a computation ran there
	Device string `json:"device"`
}

func (c doctorCommand) Run(e *env) error {
	if c.Install {
		e.progress.Note("installing XLA's CUDA plugin " + device.PluginVersion + "; this takes some minutes")
		if err := device.Await(e.ctx, installPlugin); err != nil {
			return fmt.Errorf("installing the CUDA plugin: %w", err)
		}
	}
	described := func(text string, err error) string {
		if err != nil {
			return "missing: " + err.Error()
		}
		return text
	}
	found := diagnosis{Cores: runtime.GOMAXPROCS(0), SIMD: device.SIMD, GPU: described(device.DescribeGPU()), Plugin: described(device.FindPlugin())}
	d, err := device.Open(e.Device)
	if err == nil {
		err = d.SelfTest(e.ctx)
	}
	if found.Device = fmt.Sprint("fails: ", err); err == nil {
		found.Device, found.CUDA = d.Description, d.Kind == device.CUDA
	}
	lines := []string{"GPU:         " + found.GPU, "CUDA plugin: " + found.Plugin, "device:      " + found.Device}
	if printErr := e.print(found, "%s\n", strings.Join(lines, "\n")); printErr != nil {
		return printErr
	}
	return err
}
