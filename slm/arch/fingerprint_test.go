package arch_test

import (
	"testing"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// edited is a model whose code differs while its settings do not.
type edited struct {
	arch.Sizes
	init arch.Init
	body func(p arch.Pass, x *Node) *Node
}

func (edited) Architecture() string { return "edited" }

func (m edited) Forward(p arch.Pass, tokens *Node) (hidden, head *Node) {
	table := p.Embedding("table", m.init, m.Vocab, 512, false)
	return m.body(p, layers.Embed(table, tokens, p.DType)), table
}

func TestFingerprintTellsCodeApart(t *testing.T) {
	type body = func(arch.Pass, *Node) *Node
	scaled := func(by float64) body { return func(_ arch.Pass, x *Node) *Node { return MulScalar(x, by) } }
	shifted := func(last float32) body {
		return func(_ arch.Pass, x *Node) *Node {
			return Add(x, Const(x.Graph(), [][][]float32{{append(make([]float32, 511), last)}}))
		}
	}
	dropped := func(rate float64) body { return func(p arch.Pass, x *Node) *Node { return p.Dropout("x", x, rate) } }
	backward := func(by float64) body {
		return func(_ arch.Pass, x *Node) *Node {
			return layers.WithGradient(x, []*Node{x}, func(dy *Node) []*Node { return []*Node{MulScalar(dy, by)} })
		}
	}
	summed := func(axis int) body { return func(_ arch.Pass, x *Node) *Node { return Softmax(x, axis) } }

	sizes := arch.Sizes{Context: 4, Vocab: 3}
	models := []arch.Model{testkit.Neon(), testkit.Delta(), edited{sizes, arch.Normal(0.5), scaled(2)}}
	for _, body := range []body{
		scaled(2), scaled(2.000001), shifted(1), shifted(2), dropped(0.1), dropped(0.2), backward(2), backward(3), summed(1), summed(2),
		func(_ arch.Pass, x *Node) *Node { return Tanh(x) },
		func(_ arch.Pass, x *Node) *Node { return Sin(x) },
	} {
		models = append(models, edited{sizes, arch.Normal(1), body})
	}
	seen := map[string]int{}
	for i, m := range models {
		fingerprint := testkit.Must(arch.Fingerprint(m))
		if other, taken := seen[fingerprint]; taken {
			t.Errorf("models %d and %d have one fingerprint", other, i)
		}
		seen[fingerprint] = i
		for range 5 {
			if testkit.Must(arch.Fingerprint(m)) != fingerprint {
				t.Fatalf("the fingerprint of model %d varies", i)
			}
		}
	}
}
