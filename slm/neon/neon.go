// Package neon is neon213, from NeonBench: a transformer with short causal
// convolutions on its queries, keys and values, an intent gate on the result of
// attention, and an MLP whose gate reads a convolution. It can grow in depth
// and in kernel width.
package neon

import (
	"slices"

	"github.com/gomlx/compute/support/xslices"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
)

// Forward implements arch.Model.
func (c Config) Forward(p arch.Pass, tokens *Node) (hidden, head *Node) {
	table := p.Embedding("token_emb.weight", arch.FanIn, c.Vocab, c.Width, false)
	rotation := p.Rotation(tokens, c.Width/c.Heads)
	x := layers.Embed(table, tokens, p.DType) // [batch, time, width]
	for i := range c.Layers {
		p := p.In("blocks", i)
		x = arch.Apply(p, c.block(p, rotation), x)
	}
	return layers.RMSNorm(x, p.Gain("ln_f.weight", c.Width)), table
}

type block struct {
	AttentionNorm, MLPNorm *Node
	Attention              attention
	MLP                    mlp
}

func (c Config) block(p arch.Pass, rotation *layers.Rotation) block {
	return block{
		AttentionNorm: p.Gain("ln1.weight", c.Width),
		Attention:     c.attention(p.In("attn"), rotation),
		MLPNorm:       p.Gain("ln2.weight", c.Width),
		MLP:           c.mlp(p.In("mlp")),
	}
}

func (b block) Forward(p arch.Pass, x *Node) *Node {
	x = layers.AddResidual(x, b.Attention.Forward(p.In("attn"), layers.RMSNorm(x, b.AttentionNorm)))
	return layers.AddResidual(x, b.MLP.Forward(p.In("mlp"), layers.RMSNorm(x, b.MLPNorm)))
}

type attention struct {
	Input, Taps        *Node // a block of rows each for query, key, value and intent
	QueryNorm, KeyNorm *Node
	Output             *Node
	heads              int
	rotation           *layers.Rotation
}

func (c Config) attention(p arch.Pass, rotation *layers.Rotation) attention {
	return attention{
		Input: p.Weight("c_attn.weight", arch.FanIn, len(c.streams())*c.Width, c.Width),
		Taps: arch.Derived(p, "taps", func() *Node {
			return Concatenate(xslices.Map(c.streams(), func(name string) *Node { return c.taps(p, name) }), 0)
		}),
		QueryNorm: p.Gain("q_norm.weight", c.Width/c.Heads),
		KeyNorm:   p.Gain("k_norm.weight", c.Width/c.Heads),
		Output:    p.Output("c_proj.weight", c.outputInit(), c.Width, c.Width),
		heads:     c.Heads,
		rotation:  rotation,
	}
}

func (a attention) Forward(p arch.Pass, x *Node) *Node {
	width := x.Shape().Dim(-1)
	parts := layers.Chunks(p.Conv(layers.Linear(x, a.Input), a.Taps), slices.Repeat([]int{width}, a.Input.Shape().Dim(0)/width)...)
	q := layers.RoPE(layers.RMSNorm(layers.SplitHeads(parts[0], a.heads), a.QueryNorm), a.rotation)
	k := layers.RoPE(layers.RMSNorm(layers.SplitHeads(parts[1], a.heads), a.KeyNorm), a.rotation)
	v := layers.SplitHeads(parts[2], a.heads) // [batch, time, heads, head size]
	y := layers.MergeHeads(p.Attend(q, k, v))
	if len(parts) > 3 {
		var gate *Node
		y, gate = layers.IntentGate(parts[3], y)
		p.Record("intent", gate)
	}
	return layers.Linear(y, a.Output)
}

type mlp struct {
	Taps, Gate, Up, Down *Node
}

func (c Config) mlp(p arch.Pass) mlp {
	return mlp{
		Taps: c.taps(p, "conv_gate"),
		Gate: p.Weight("c_gate_proj.weight", arch.FanIn, c.Hidden, c.Width),
		Up:   p.Weight("w1.weight", arch.FanIn, c.Hidden, c.Width),
		Down: p.Output("w2.weight", c.outputInit(), c.Width, c.Hidden),
	}
}

func (m mlp) Forward(p arch.Pass, x *Node) *Node {
	y, gate := layers.HydraMLP(x, p.Conv(x, m.Taps), m.Gate, m.Up, m.Down)
	p.Record("gate", gate)
	return y
}

// taps returns a convolution as [width, kernel]. It is stored in PyTorch's shape.
func (c Config) taps(p arch.Pass, name string) *Node {
	return Reshape(p.In(name).Weight("weight", c.tapsInit(), c.Width, 1, c.Kernel), c.Width, c.Kernel)
}
