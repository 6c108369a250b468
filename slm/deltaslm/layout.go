package deltaslm

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
)

// looped is a stage's weights, arranged for speed once for all of its passes.
type looped struct {
	Layer  decoder
	Depths []depth
}

func (c Config) looped(p arch.Pass, index int) looped {
	m, passes, layer := c.matrices(p, index), c.Passes[index], decoder{config: c}
	// A norm's gain costs less in a matrix, once, than in the tokens at every pass, unless there is only one.
	attentionGain, mlpGain := p.Gain("attention_norm.weight", c.Width), p.Gain("mlp_norm.weight", c.Width)
	if passes == 1 {
		layer.AttentionGain, layer.MLPGain = attentionGain, mlpGain
		attentionGain, mlpGain = nil, nil
	}
	layer.QKV, layer.Output = joined(attentionGain, m["query"], m["key"], m["value"]), joined(nil, m["output"])
	layer.Up, layer.Down = joined(mlpGain, m["up"]), joined(nil, m["down"])

	depths := make([]depth, passes)
	if c.Basis != None {
		grid := layers.Grid(m["up"].Base.Graph(), passes)
		attention, up, down := layers.Unstack(m["output"].Scales(grid)), layers.Unstack(m["up"].Scales(grid)), layers.Unstack(m["down"].Scales(grid))
		for l := range depths {
			depths[l] = depth{attention[l], up[l], down[l]}
		}
	}
	return looped{layer, depths}
}

// joined stacks matrices that read the same input and share their columns, so that one product
// serves all. Gain [in], if not nil, scales that input.
func joined(gain *Node, matrices ...Matrix) layers.DeltaMatrix {
	var bases, rows []*Node
	for _, m := range matrices {
		bases, rows = append(bases, m.Base), append(rows, m.Rows)
	}
	scaled := func(x *Node, otherAxis int) *Node {
		if gain == nil {
			return x
		}
		return Mul(x, InsertAxes(ConvertDType(gain, x.DType()), otherAxis))
	}
	base := scaled(Concatenate(bases, 0), 0)
	if rows[0] == nil {
		return layers.NewDeltaMatrix(base, nil, nil)
	}
	return layers.NewDeltaMatrix(base, Concatenate(rows, 0), scaled(matrices[0].Columns, 1))
}

// padded returns d with zeros added where they make training on a GPU faster.
func (d decoder) padded(p arch.Pass) decoder {
	if p.State != nil || p.Keep != nil { // decoding gains nothing by it, and may keep rounded matrices
		return d
	}
	d.QKV, d.Up, d.spare = d.QKV.Tiled(), d.Up.Tiled(), layers.SpareChannels(p.DType, p.Docs)
	d.Output.Joined = layers.PadHeads(d.Output.Joined, d.config.Heads, d.spare)
	return d
}
