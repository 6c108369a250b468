package slm

import (
	"context"
	"fmt"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/grow"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// Growth is the size to grow to. A zero keeps the present one.
type Growth struct {
	Layers, Kernel int
	Seed           uint64 // of the new layers' weights
}

// Grow returns a larger model that computes the same function as m: new layers
// are appended with their outputs at zero, and wider kernels get zeros on the
// left. Train it on with Config.FromModel.
func (m *Model) Grow(ctx context.Context, to Growth) (*Model, error) {
	large, err := grow.Resized(m.Config(), to.Layers, to.Kernel)
	if err != nil {
		return nil, err
	}
	weights, err := m.grownWeights(ctx, large, to.Seed)
	if err != nil {
		return nil, err
	}
	return newModel(modelfile.Model{Config: large, Weights: weights, Tokenizer: m.Tokenizer()}, m.options), nil
}

// grownWeights returns m's weights as those of a model that is at least as large.
func (m *Model) grownWeights(ctx context.Context, large arch.Model, seed uint64) (tensor.Set, error) {
	if small := m.Config(); small.Architecture() != large.Architecture() {
		return nil, fmt.Errorf("it is a %s, not a %s", small.Architecture(), large.Architecture())
	}
	return grow.Weights(ctx, m.stored.Weights, m.Config(), large, seed)
}
