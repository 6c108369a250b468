package pth

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/neon"
)

// Neon finds the config of a NeonBench state_dict from its shapes, and returns it with the weights that it calls for.
func Neon(state tensor.Set) (neon.Config, tensor.Set, error) {
	var missing error
	size := func(name string, rank, axis int) int {
		if t, ok := state[name]; ok && t.Shape.Rank() == rank {
			return t.Shape.Dim(axis)
		}
		missing = cmp.Or(missing, fmt.Errorf("it is not a neon213 of NeonBench: it has no tensor %s with %d axes", name, rank))
		return 1
	}
	c := neon.Config{
		Sizes: arch.Sizes{Vocab: size("token_emb.weight", 2, 0), Context: size("freqs_cos", 2, 0)},
		Width: size("token_emb.weight", 2, 1), Hidden: size("blocks.0.mlp.w1.weight", 2, 0), Kernel: size("blocks.0.attn.conv_q.weight", 3, 2),
	}
	headSize := size("blocks.0.attn.q_norm.weight", 1, 0)
	if c.Heads = max(1, c.Width/headSize); missing != nil {
		return c, nil, missing
	}
	for state[fmt.Sprintf("blocks.%d.ln1.weight", c.Layers)].Data != nil || c.Layers == 0 {
		c.Layers++
	}
	specs, err := arch.Weights(c)
	if err != nil {
		return c, nil, fmt.Errorf("going by its shapes, %w", err)
	}
	weights := maps.Clone(state)
	for _, name := range []string{"head.weight", "freqs_cos", "freqs_sin"} {
		delete(weights, name)
	}
	if err := cmp.Or(modelfile.CheckWeights(specs, weights), weights.CheckFinite()); err != nil {
		return c, nil, err
	}
	table := state["token_emb.weight"]
	if head, ok := state["head.weight"]; ok && (!head.Shape.EqualDimensions(table.Shape) || !slices.Equal(head.Floats(), table.Floats())) {
		return c, nil, errors.New("the tensor head.weight differs from token_emb.weight; neon213 uses one table for both")
	}
	return c, weights, cmp.Or(checkRoPE(state, "freqs_cos", math.Cos, c.Context, headSize/2), checkRoPE(state, "freqs_sin", math.Sin, c.Context, headSize/2))
}

// checkRoPE refuses a table of other angles than those that our layers compute.
func checkRoPE(state tensor.Set, name string, wave func(float64) float64, context, pairs int) error {
	const base, tolerance = 10000, 0.02 // above the rounding of bfloat16
	table := state[name]
	if !slices.Equal(table.Shape.Dimensions, []int{context, pairs}) {
		return fmt.Errorf("the tensor %s is %v, and the other shapes call for %v", name, table.Shape.Dimensions, []int{context, pairs})
	}
	for i, value := range table.Floats() {
		angle := float64(i/pairs) * math.Pow(base, -float64(i%pairs)/float64(pairs))
		if !(math.Abs(float64(value)-wave(angle)) <= tolerance) {
			return fmt.Errorf("the tensor %s is not RoPE with the base %d, which neon213 uses", name, base)
		}
	}
	return nil
}
