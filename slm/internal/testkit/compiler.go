package testkit

import (
	"github.com/gomlx/compute"

	"github.com/slmlab/slmlab/slm/internal/device"
)

// LikeXLA returns the CPU disguised so that layers build the graphs that they
// build for XLA. Those can then be checked without a GPU.
func LikeXLA() *device.Device {
	d := CPU()
	capabilities := d.Backend.Capabilities().Clone()
	capabilities.Operations[compute.OpTypeFusedRoPE] = false
	d.Backend = &disguised{d.Backend, capabilities}
	return d
}

type disguised struct {
	compute.Backend
	capabilities compute.Capabilities
}

func (d *disguised) Capabilities() compute.Capabilities { return d.capabilities }
