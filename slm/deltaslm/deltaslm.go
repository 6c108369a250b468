// Package deltaslm is DeltaSLM: a few decoder layers, each run many times.
// Pass l of a layer uses W_0 + ΔW_l, where ΔW_l is a slice of a learned surface,
// and a sequence tracker bends that surface for each token.
package deltaslm

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
)

// Forward implements arch.Model.
func (c Config) Forward(p arch.Pass, tokens *Node) (hidden, head *Node) {
	table := p.Embedding("embedding", c.embeddingInit(), c.Vocab, c.Width, c.FrozenEmbedding)
	var rotation *layers.Rotation
	if c.RoPE {
		rotation = p.Rotation(tokens, c.Width/c.Heads)
	}
	x := p.Dropout("embedding", layers.Embed(table, tokens, p.DType), c.Dropout) // [batch, time, width]
	for i := range c.Passes {
		x = c.stage(p.In("stages", i), i, rotation, x)
	}
	return layers.RMSNorm(x, p.Gain("final_norm.weight", c.Width)), table
}

// stage runs one decoder layer for all of its passes.
func (c Config) stage(p arch.Pass, index int, rotation *layers.Rotation, x *Node) *Node {
	loop := arch.Derived(p, "matrices", func() looped { return c.looped(p, index) })
	layer := loop.Layer.padded(p)
	layer.rotation = rotation
	if c.Tracker {
		p := p.In("tracker")
		layer.Multipliers = p.Track(c.tracker(p), x)
	}
	for l, depth := range loop.Depths {
		layer.Depth = depth
		x = arch.Apply(p.In("passes", l), layer, x)
		layer = layers.Reuse(layer)
	}
	return x
}

// decoder is a stage's layer at one depth.
type decoder struct {
	QKV, Output, Up, Down  layers.DeltaMatrix
	AttentionGain, MLPGain *Node // [width], or nil when multiplied into QKV and Up
	Depth                  depth
	Multipliers            *Node // [batch, time, order], or nil without a tracker
	config                 Config
	rotation               *layers.Rotation
	spare                  int // zero channels at the end of each head of the values
}

// depth weighs each surface's harmonics for one pass.
type depth struct {
	Attention, Up, Down *Node // [order], or nil without surfaces
}

func (d decoder) Forward(p arch.Pass, x *Node) *Node {
	c, attentionScale := d.config, d.bent(d.Depth.Attention)
	qkv := layers.Chunks(layers.NormedDeltaLinear(x, d.AttentionGain, d.QKV, attentionScale), c.Width, c.Width, c.Width)
	q := layers.RoPE(layers.RMSNorm(layers.SplitHeads(qkv[0], c.Heads), nil), d.rotation)
	k := layers.RoPE(layers.RMSNorm(layers.SplitHeads(qkv[1], c.Heads), nil), d.rotation)
	v := layers.SplitHeads(layers.PadHeads(qkv[2], c.Heads, d.spare), c.Heads) // [batch, time, heads, head size]
	attended := layers.MergeHeads(p.Attend(q, k, v))
	x = layers.AddResidual(x, p.Dropout("attention", layers.DeltaLinear(attended, d.Output, attentionScale), c.Dropout))

	halves := layers.Chunks(layers.NormedDeltaLinear(x, d.MLPGain, d.Up, d.bent(d.Depth.Up)), c.Hidden, c.Hidden)
	y, gate := layers.SwiGLU(halves[0], halves[1])
	p.Record("gate", gate)
	return layers.AddResidual(x, p.Dropout("mlp", layers.DeltaLinear(y, d.Down, d.bent(d.Depth.Down)), c.Dropout))
}

// bent returns the weights of a surface's harmonics for each token, as the tracker bends them.
func (d decoder) bent(scale *Node) *Node {
	if d.Multipliers == nil {
		return scale
	}
	return Mul(d.Multipliers, ExpandLeftToRank(scale, 3))
}
