//go:build !(linux && amd64 && cgo) || cpuonly

package device

import (
	"errors"

	"github.com/gomlx/compute"
)

// Linked reports whether this build can use CUDA.
const Linked = false

func installedPlugin() string { return "" }

func loadPlugin(string) (compute.Backend, error) { return nil, errors.ErrUnsupported }
