package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// PluginSetting is the environment variable that names XLA's CUDA plugin.
const PluginSetting = "SLMLAB_CUDA_PLUGIN"

// PluginVersion is the release of JAX whose plugin we test with, and install.
const PluginVersion = "0.11.2"

var errNoGPU = errors.New("no NVIDIA GPU was found")

// gpuFiles are what NVIDIA's driver provides on Linux, and under WSL.
var gpuFiles = []string{"/dev/nvidia[0-9]*", "/usr/lib/wsl/lib/libcuda.so*"}

// FindGPU returns nil if the machine has an NVIDIA GPU that this program may use.
func FindGPU() error {
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set && (visible == "" || visible == "-1") {
		return fmt.Errorf("%w, because CUDA_VISIBLE_DEVICES=%q hides them all; unset it", errNoGPU, visible)
	}
	if firstMatch(gpuFiles...) == "" {
		return fmt.Errorf("%w; install NVIDIA's driver (in a container, pass the GPU in), or use --device cpu", errNoGPU)
	}
	return nil
}

// DescribeGPU returns the name, memory and driver of the first GPU.
func DescribeGPU() (string, error) {
	if err := FindGPU(); err != nil {
		return "", err
	}
	description, err := nvidiaSMI("--query-gpu=name,memory.total,driver_version")
	if err != nil {
		return "", fmt.Errorf("there is a GPU, but nvidia-smi fails (%w); reinstall NVIDIA's driver", err)
	}
	return description, nil
}

// nvidiaSMI asks about the GPU that CUDA takes first.
func nvidiaSMI(query string) (string, error) {
	first, _, _ := strings.Cut(os.Getenv("CUDA_VISIBLE_DEVICES"), ",")
	output, err := exec.Command("nvidia-smi", "--id="+cmp.Or(first, "0"), query, "--format=csv,noheader").Output()
	return strings.TrimSpace(string(output)), err
}

// FindPlugin returns the path of XLA's CUDA plugin: the one in PluginSetting,
// else one in go-xla's folders, else that of an installed JAX.
func FindPlugin() (string, error) {
	if !Linked {
		return "", errors.New("this is a CPU-only build; for CUDA, build on Linux with CGO_ENABLED=1 and without the tag cpuonly")
	}
	if path := os.Getenv(PluginSetting); path != "" {
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			return "", fmt.Errorf("%s=%s is not a file; point it at XLA's CUDA plugin, or unset it", PluginSetting, path)
		}
		return filepath.Abs(path)
	}
	if path := installedPlugin(); path != "" {
		return path, nil
	}
	if path := jaxPlugin(); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("XLA's CUDA plugin was not found; run `slm doctor --install`, or `pip install \"jax[cuda13]\"`, or set %s", PluginSetting)
}

// jaxPlugin looks through the import path of the Python on PATH, without the seconds that importing JAX takes.
func jaxPlugin() string {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	python := exec.CommandContext(ctx, "python3", "-c", `import sys; print("\n".join(sys.path))`)
	output, _ := python.Output() // no Python, no JAX
	for folder := range strings.Lines(string(output)) {
		if folder = strings.TrimSpace(folder); filepath.IsAbs(folder) {
			if path := firstMatch(filepath.Join(folder, "jax_plugins", "xla_cuda*", "xla_cuda_plugin.so")); path != "" {
				return path
			}
		}
	}
	return ""
}

// firstMatch returns a file of the first pattern that has any: the last by name, and so the highest version.
func firstMatch(patterns ...string) string {
	for _, pattern := range patterns {
		if matches, _ := filepath.Glob(pattern); len(matches) > 0 {
			return slices.Max(matches)
		}
	}
	return ""
}
