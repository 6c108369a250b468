package layers_test

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
	"pgregory.net/rapid"

	"github.com/slmlab/slmlab/layers"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func TestTrackIsItsRecurrence(t *testing.T) {
	const size = layers.TrackerHeadSize
	rapid.Check(t, func(t *rapid.T) {
		length, seed := rapid.IntRange(1, 300).Draw(t, "length"), rapid.Uint64().Draw(t, "seed")
		every, least := rapid.IntRange(1, 100).Draw(t, "document length"), rapid.SampledFrom([]float32{1e-6, 0.9}).Draw(t, "least forget")
		value, forget, before := uniform(seed, -1, 1, 1, length, size), uniform(seed+1, least, 1, 1, length, size), uniform(seed+2, -1, 1, 1, 1, size, size)
		docs := make([]int32, length)
		for i := range docs {
			docs[i] = int32(i / every)
		}
		got := run(func(g *Graph) []*Node {
			out, after := layers.Track(Const(g, value), Const(g, forget), Const(g, [][]int32{docs}), Const(g, before))
			return []*Node{out, after}
		})

		v, f, state, want := floats(value), floats(forget), floats(before), make([]float32, length*size)
		for at := range length {
			if at > 0 && docs[at] != docs[at-1] {
				clear(state)
			}
			for k := range state {
				state[k] = f[at*size+k/size]*state[k] + v[at*size+k%size]
				want[at*size+k%size] += state[k]
			}
		}
		if !near(floats(got[0]), want, 2e-3) || !near(floats(got[1]), state, 2e-4) {
			t.Fatal("the chunked tracker differs from the loop")
		}
	})
}

func TestCrossEntropyMatchesAutodiff(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tokens, chunk := rapid.IntRange(1, 20).Draw(t, "tokens"), rapid.IntRange(0, 25).Draw(t, "chunk")
		scale := rapid.SampledFrom([]float32{1, 100}).Draw(t, "scale") // the larger overflows a careless softmax
		targets := rapid.SliceOfN(rapid.Int32Range(0, 6), tokens, tokens).Draw(t, "targets")
		got := run(func(g *Graph) []*Node {
			hidden, head, ids := Const(g, uniform(1, -scale, scale, tokens, 5)), Const(g, uniform(2, -1, 1, 7, 5)), Const(g, targets)
			plain := Neg(ReduceAllMean(ReduceSum(Mul(LogSoftmax(layers.Linear(hidden, head), -1), OneHot(ids, 7, dtypes.Float32)), -1)))
			ours := layers.CrossEntropy(hidden, head, ids, chunk)
			return slices.Concat([]*Node{ours}, autodiff.Gradient(MulScalar(ours, 3), hidden, head),
				[]*Node{plain}, autodiff.Gradient(MulScalar(plain, 3), hidden, head))
		})
		for i, name := range []string{"loss", "hidden's gradient", "head's gradient"} {
			if !near(floats(got[i]), floats(got[3+i]), 1e-4*float64(scale)) {
				t.Fatalf("%s is %v, want %v", name, floats(got[i]), floats(got[3+i]))
			}
		}
	})
}

func TestConvGoesOnFromItsHistory(t *testing.T) {
	got := run(func(g *Graph) []*Node {
		x, taps := Const(g, uniform(1, -1, 1, 2, 9, 3)), Const(g, uniform(2, -1, 1, 3, 4))
		part := func(x *Node, from, to int) *Node { return SliceAxis(x, 1, AxisRange(from, to)) }
		return []*Node{layers.CausalConv(part(x, 5, 9), taps, part(x, 2, 5)), part(layers.CausalConv(x, taps, nil), 5, 9)}
	})
	if !near(floats(got[0]), floats(got[1]), 1e-6) {
		t.Errorf("got %v, want %v", got[0], got[1])
	}
}

func TestDropoutDependsOnTheRowsKeyAlone(t *testing.T) {
	mask := func(keys ...uint32) [][]float32 {
		return run(func(g *Graph) []*Node {
			return []*Node{layers.Dropout(Ones(g, shapes.Make(dtypes.Float32, len(keys), 4000)), 0.5, Const(g, keys))}
		})[0].Value().([][]float32)
	}
	both := mask(1, 2)
	if !slices.Equal(both[1], mask(2)[0]) {
		t.Error("a row's mask depends on its batch")
	}
	agree := 0
	for i := range both[0] {
		if both[0][i] == both[1][i] {
			agree++
		}
	}
	if agree < 1850 || agree > 2150 {
		t.Errorf("neighbouring keys agree in %d of 4000 places", agree)
	}
}

func TestRecomputeKeepsTheGradientOfWhatItCaptures(t *testing.T) {
	got := run(func(g *Graph) []*Node {
		x, captured := Const(g, []float32{2}), Const(g, []float32{5})
		return autodiff.Gradient(ReduceAllSum(layers.Recompute(x, func(x *Node) *Node { return Mul(Square(x), captured) })), x, captured)
	})
	if floats(got[0])[0] != 20 || floats(got[1])[0] != 4 {
		t.Errorf("got %v", got)
	}
}

func TestWrongShapesAreQuoted(t *testing.T) {
	x := tensors.FromScalarAndDimensions(float32(0), 1, 4, 6)
	for want, layer := range map[string]func(x *Node) *Node{
		"[out, 6]": func(x *Node) *Node { return layers.Linear(x, Reshape(x, 6, 4)) },
		"[3, 8]":   func(x *Node) *Node { return layers.CausalConv(x, Reshape(x, 3, 8), nil) },
		"does not fit v": func(x *Node) *Node {
			q := layers.SplitHeads(x, 1)
			return layers.Attention(q, q, layers.PadHeads(q, 1, 8), nil)
		},
		"must have one size": func(x *Node) *Node {
			return layers.MaskedAttention(layers.SplitHeads(x, 1), layers.SplitHeads(x, 1), layers.SplitHeads(x, 2), x)
		},
		"[n, channels]":      func(x *Node) *Node { return layers.Unstack(x)[0] },
		"4 heads":            func(x *Node) *Node { return layers.PadHeads(x, 4, 0) },
		"columns [6, order]": func(x *Node) *Node { return layers.NewDeltaMatrix(Squeeze(x, 0), nil, x).Joined },
		"scale [..., 6], not (Float32)[1, 4, 6] and nil": func(x *Node) *Node {
			base := Squeeze(x, 0)
			return layers.DeltaLinear(x, layers.NewDeltaMatrix(base, base, Einsum("oi,oj->ij", base, base)), nil)
		},
		"multiple of 16": func(x *Node) *Node { y, _ := layers.Track(x, x, nil, nil); return y },
	} {
		if _, err := CallOnce(backend, layer, x); err == nil || !strings.Contains(strings.ReplaceAll(err.Error(), "[3 8]", "[3, 8]"), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
