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
	w := arch.Derived(p, "matrices", func() stageMatrices { return c.stageMatrices(p, index) })
	layer := decoder{QKV: w.QKV, Output: w.Output, Up: w.Up, Down: w.Down, AttentionGain: w.AttentionGain, MLPGain: w.MLPGain, config: c, rotation: rotation}
	if p.Keep == nil && p.State == nil { // decoding gains nothing by it, and may keep rounded matrices
		layer = layer.padded(layers.SpareChannels(p.DType, p.Docs))
	}
	if c.Tracker {
		p := p.In("tracker")
		layer.Multipliers = p.Track(c.tracker(p), x)
	}
	for l := range c.Passes[index] {
		layer.AttentionScale, layer.UpScale, layer.DownScale = w.AttentionScales[l], w.UpScales[l], w.DownScales[l]
		x = arch.Apply(p.In("passes", l), layer, x)
		layer = layers.Reuse(layer)
	}
	return x
}

// stageMatrices is what all the passes of a stage share.
type stageMatrices struct {
	QKV, Output, Up, Down                 layers.DeltaMatrix
	AttentionScales, UpScales, DownScales []*Node // [order] for each pass, or nil without surfaces
	AttentionGain, MLPGain                *Node   // [width], or nil when multiplied into QKV and Up
}

func (c Config) stageMatrices(p arch.Pass, index int) stageMatrices {
	m := c.matrices(p, index)
	scales := func(of Matrix) []*Node {
		if all := of.Scales(layers.Grid(of.Base.Graph(), c.Passes[index])); all != nil {
			return layers.Unstack(all)
		}
		return make([]*Node, c.Passes[index])
	}
	// With several passes, the norms' gains cost less in the matrices, once, than in the tokens at every pass.
	var inMatrices, inTokens [2]*Node
	if gains := [2]*Node{p.Gain("attention_norm.weight", c.Width), p.Gain("mlp_norm.weight", c.Width)}; c.Passes[index] > 1 {
		inMatrices = gains
	} else {
		inTokens = gains
	}
	return stageMatrices{
		joined(inMatrices[0], m["query"], m["key"], m["value"]), joined(nil, m["output"]), joined(inMatrices[1], m["up"]), joined(nil, m["down"]),
		scales(m["output"]), scales(m["up"]), scales(m["down"]),
		inTokens[0], inTokens[1],
	}
}

// decoder is a stage's layer at one depth.
type decoder struct {
	QKV, Output, Up, Down              layers.DeltaMatrix
	AttentionScale, UpScale, DownScale *Node // [order]: each surface's harmonics at this depth
	AttentionGain, MLPGain             *Node // [width], or nil
	Multipliers                        *Node // [batch, time, order], or nil without a tracker
	config                             Config
	rotation                           *layers.Rotation
	spare                              int // zero channels at the end of each head of the values
}

// padded returns d with zeros added where they make training on a GPU faster.
func (d decoder) padded(spare int) decoder {
	d.QKV, d.Up = d.QKV.Tiled(), d.Up.Tiled()
	d.Output.Joined, d.spare = layers.PadHeads(d.Output.Joined, d.config.Heads, spare), spare
	return d
}

func (d decoder) Forward(p arch.Pass, x *Node) *Node {
	c, attentionScale := d.config, d.bent(d.AttentionScale)
	qkv := layers.Chunks(layers.NormedDeltaLinear(x, d.AttentionGain, d.QKV, attentionScale), c.Width, c.Width, c.Width)
	q := layers.RoPE(layers.RMSNorm(layers.SplitHeads(qkv[0], c.Heads), nil), d.rotation)
	k := layers.RoPE(layers.RMSNorm(layers.SplitHeads(qkv[1], c.Heads), nil), d.rotation)
	v := layers.SplitHeads(layers.PadHeads(qkv[2], c.Heads, d.spare), c.Heads) // [batch, time, heads, head size]
	attended := layers.MergeHeads(p.Attend(q, k, v))
	x = layers.AddResidual(x, p.Dropout("attention", layers.DeltaLinear(attended, d.Output, attentionScale), c.Dropout))

	halves := layers.Chunks(layers.NormedDeltaLinear(x, d.MLPGain, d.Up, d.bent(d.UpScale)), c.Hidden, c.Hidden)
	y, gate := layers.SwiGLU(halves[0], halves[1])
	p.Record("gate", gate)
	return layers.AddResidual(x, p.Dropout("mlp", layers.DeltaLinear(y, d.Down, d.bent(d.DownScale)), c.Dropout))
}

// bent returns the weights of a surface's harmonics for each token, as the tracker bends them.
func (d decoder) bent(scale *Node) *Node {
	if d.Multipliers == nil {
		return scale
	}
	return Mul(d.Multipliers, ExpandLeftToRank(scale, 3))
}
