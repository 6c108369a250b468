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
)

// Linked reports whether this build can use CUDA.
const Linked = true

// xlaFlags come before the user's own XLA_FLAGS, which therefore win.
func xlaFlags() []string {
	flags := []string{
		"--xla_gpu_enable_triton_gemm=false",     // compiles faster, and cuBLAS runs as fast
		"--xla_gpu_dot_merger_threshold_mb=0",    // the layers join the products that gain by it
		"--xla_gpu_enable_command_buffer=+WHILE", // a loop runs as one CUDA graph, without asking the host after each turn
	}
	if overlapsKernels() {
		flags = append(flags, "--xla_gpu_command_buffer_scheduling_mode=CONCURRENT")
	}
	if folder := dumpFolder.Load(); folder != nil {
		flags = append(flags, fmt.Sprintf("--xla_dump_to=%q", *folder))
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

// loadPlugin names the plugin by its path: the bare backend "xla" falls to the CPU without a word.
func loadPlugin(path string) (compute.Backend, error) {
	if !pjrt.IsCUDAName(path) || strings.Contains(path, ",") {
		return nil, errors.New(`go-xla needs "cuda" in its path, and no comma`)
	}
	os.Setenv("XLA_FLAGS", strings.TrimSpace(strings.Join(xlaFlags(), " ")+" "+os.Getenv("XLA_FLAGS")))
	if filepath.Base(path) == "xla_cuda_plugin.so" {
		os.Setenv("GOPJRT_CUDA_CHECKS", "0") // it would warn that JAX's folders are not laid out like its own
	}
	// With TF32, float32 products would have only 10 bits.
	return xla.New(fmt.Sprintf("%s,tf32=false,memory_fraction=%g", path, memoryFraction))
}
