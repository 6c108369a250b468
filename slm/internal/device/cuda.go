//go:build linux && amd64 && cgo && !cpuonly

package device

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gomlx/compute"
	"github.com/gomlx/go-xla/compute/xla"
	"github.com/gomlx/go-xla/pjrt"

	"github.com/slmlab/slmlab/slm/internal/xlaplugin"
)

// Linked reports whether this build can use CUDA.
const Linked = true

// xlaFlags come before the user's own XLA_FLAGS, which therefore win.
func xlaFlags(plugin string) []string {
	flags := []string{
		"--xla_gpu_enable_triton_gemm=false",     // compiles faster, and cuBLAS runs as fast
		"--xla_gpu_dot_merger_threshold_mb=0",    // the layers join the products that gain by it
		"--xla_gpu_enable_command_buffer=+WHILE", // a loop runs as one CUDA graph, without asking the host after each turn
		"--xla_gpu_graph_min_graph_size=1",       // even when the loop is all that the program has
		// With it a kernel starts before those that it depends on have ended, and waits for them itself. NVIDIA's
		// assembler moves some reads ahead of that wait, so they can get the last step's values.
		"--xla_gpu_enable_pdl=false",
	}
	if overlapsKernels() {
		flags = append(flags, "--xla_gpu_command_buffer_scheduling_mode=CONCURRENT")
	}
	// Where go-xla's installer has put NVIDIA's compiler. JAX's plugin finds its own.
	if toolkit := firstMatch(filepath.Join(filepath.Dir(plugin), "..", "nvidia")); toolkit != "" {
		flags = append(flags, fmt.Sprintf("--xla_gpu_cuda_data_dir=%q", toolkit))
	}
	return flags
}

// InstallFolder is where go-xla's installer puts the plugin for this user, as InstalledFile.
func InstallFolder() string {
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(home, "/"), ".local", "lib", "go-xla")
}

// InstalledFile is the plugin's path within InstallFolder.
const InstalledFile = "nvidia/pjrt_c_api_cuda_plugin.so"

func installedPlugin() string {
	// go-xla's search loads each candidate, and passes over one that fails without saying why.
	if path := firstMatch(filepath.Join(InstallFolder(), InstalledFile)); path != "" && os.Getenv(pjrt.PJRTPluginPathsEnv) == "" {
		return path
	}
	return pjrt.AvailablePlugins()[CUDA]
}

func loadCUDA(path string) (compute.Backend, error) {
	if !pjrt.IsCUDAName(path) || strings.Contains(path, ",") {
		return nil, errors.New(`go-xla needs "cuda" in its path, and no comma`)
	}
	os.Setenv("XLA_FLAGS", strings.TrimSpace(strings.Join(xlaFlags(path), " ")+" "+os.Getenv("XLA_FLAGS")))
	return LoadPlugin(path, pjrt.NamedValuesMap{"memory_fraction": float32(memoryFraction)})
}

// LoadPlugin starts one of XLA's plugins by its absolute path: the bare backend "xla" falls to the CPU without a word.
func LoadPlugin(path string, options map[string]any) (compute.Backend, error) {
	const logLevel = "TF_CPP_MIN_LOG_LEVEL" // read once, when the plugin is opened
	os.Setenv(logLevel, cmp.Or(os.Getenv(logLevel), "3"))
	if err := xlaplugin.Load(path, func() string { return gpuAtStart().description }); err != nil {
		return nil, err
	}
	backend, err := xla.NewWithOptions(path+",tf32=false", options) // with TF32, float32 products would have only 10 bits
	if err != nil {
		return nil, err
	}
	return backend, nil
}

func bytesOnGPU() int64 { return xlaplugin.BytesInUse() }
