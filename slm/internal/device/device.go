// Package device chooses where graphs run, and compiles and runs them there.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/distributed"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/gobackend"
)

// The names that Open takes.
const (
	Auto = "auto"
	CPU  = "cpu"
	CUDA = "cuda"
)

// Device is an open backend. It lasts as long as the program.
type Device struct {
	Backend compute.Backend
	// Kind is CPU or CUDA.
	Kind string
	// Description says, in one line for the user, which device this is, and what stands in the way of a faster one.
	Description string
	// Handicapped is set when something does stand in the way.
	Handicapped bool

	mesh *distributed.DeviceMesh // the GPUs that work as one; nil for a single device
}

// Open returns the named device; the empty name means Auto.
func Open(name string) (*Device, error) {
	switch strings.ToLower(cmp.Or(name, Auto)) {
	case CPU:
		return openCPU(""), nil
	case CUDA:
		d, err := OpenCUDA()
		if err != nil {
			return nil, fmt.Errorf("cannot use the device cuda: %w", err)
		}
		return d, nil
	case Auto:
		d, err := OpenCUDA()
		switch {
		case err == nil:
			return d, nil
		case errors.Is(err, errNoGPU):
			return openCPU(""), nil
		}
		return openCPU("; the GPU is NOT used: " + err.Error()), nil
	}
	return nil, fmt.Errorf("the device is %q; it must be %s, %s or %s", name, Auto, CPU, CUDA)
}

// cpuBackend runs one operator at a time, each on all cores. By default the
// backend runs operators side by side, and one may then take over a buffer of
// which another has just made a view: about one step in 300 gets a wrong gradient.
// In its default order it would also recompute every layer at once, and save no memory.
var cpuBackend = sync.OnceValue(func() compute.Backend {
	backend, err := gobackend.New("ops_sequential,creation_order")
	if err != nil {
		panic(err) // only for an unknown option
	}
	return backend
})

func openCPU(remark string) *Device {
	build := "SIMD"
	if !SIMD {
		build = "no SIMD, so 10 to 16 times slower: build with GOEXPERIMENT=simd, as `make build` does"
	}
	return &Device{Backend: cpuBackend(), Kind: CPU, Description: fmt.Sprintf("cpu (%d cores, %s)%s", runtime.GOMAXPROCS(0), build, remark), Handicapped: !SIMD || remark != ""}
}

// OpenCUDA starts the GPUs once. Tests put virtual ones in their place.
var OpenCUDA = sync.OnceValues(startCUDA)

func startCUDA() (*Device, error) {
	if err := FindGPU(); err != nil {
		return nil, err
	}
	go gpuAtStart()
	plugin, err := FindPlugin()
	if err != nil {
		return nil, err
	}
	backend, err := loadCUDA(plugin)
	if err != nil {
		return nil, fmt.Errorf("the plugin %s did not start (%w); `slm doctor` says more", plugin, err)
	}
	return &Device{Backend: backend, Kind: CUDA, Description: "cuda (XLA, " + plugin + ")"}, nil
}

// Precision returns the type of activations that a name stands for. The empty
// name and "auto" mean the faster on d: bfloat16 on CUDA, float32 on the CPU.
func (d *Device) Precision(name string) (dtypes.DType, error) {
	switch strings.ToLower(cmp.Or(name, Auto)) {
	case Auto:
		if d.Kind == CUDA {
			return dtypes.BFloat16, nil
		}
		return dtypes.Float32, nil
	case "bf16":
		return dtypes.BFloat16, nil
	case "fp32":
		return dtypes.Float32, nil
	}
	return dtypes.InvalidDType, fmt.Errorf("dtype is %q; it must be auto, fp32 or bf16", name)
}
