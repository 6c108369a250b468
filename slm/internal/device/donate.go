package device

import (
	"slices"

	"github.com/gomlx/compute"

	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// Renew is Run on buffers that it leaves alone, then state that it uses up,
// then tensors from the host. The CPU can then write into the state where it
// would otherwise copy it.
func (p *Program) Renew(kept, state []compute.Buffer, fromHost ...tensor.Tensor) ([]compute.Buffer, error) {
	if p.device.Kind != CPU { // XLA reuses only inputs named when compiling
		defer Free(state...)
		return p.Run(slices.Concat(kept, state), fromHost...)
	}
	uploaded, err := p.device.Upload(fromHost...)
	if err != nil {
		return nil, err
	}
	inputs := slices.Concat(kept, state, uploaded)
	donate := make([]bool, len(inputs))
	for i := range donate {
		donate[i] = i >= len(kept)
	}
	return p.call(inputs, donate)
}
