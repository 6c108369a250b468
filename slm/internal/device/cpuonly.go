//go:build !(linux && amd64 && cgo) || cpuonly

package device

import (
	"errors"

	"github.com/gomlx/compute"
)

// Linked reports whether this build can use CUDA.
const Linked = false

func installedPlugin() string { return "" }

func loadCUDA(path string) (compute.Backend, error) { return LoadPlugin(path, nil) }

// LoadPlugin would start one of XLA's plugins.
func LoadPlugin(string, map[string]any) (compute.Backend, error) { return nil, errors.ErrUnsupported }

func bytesOnGPU() int64 { return 0 }
