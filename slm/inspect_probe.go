package slm

import (
	"context"
	"fmt"
	"strings"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/arch"
)

// Probe is what went on inside a model as it read a prompt.
type Probe struct {
	Tokens []int32 `json:"tokens"`
	// Texts has each token's text, with U+FFFD for a part of a character.
	Texts []string `json:"texts"`
	// Layers has an entry for each block of neon213, or each pass of DeltaSLM.
	Layers []LayerProbe `json:"layers"`
	// Multipliers has each stage's tracker multipliers [tokens, order].
	Multipliers []Array `json:"multipliers,omitempty"`
	// Others has whatever else a user's own model records.
	Others []Array `json:"others,omitempty"`
}

// LayerProbe is the part of a Probe for one layer. What the layer does not have is empty.
type LayerProbe struct {
	Name      string `json:"name"`
	Attention Array  `json:"attention,omitzero"` // [heads, queries, keys]
	Intent    Array  `json:"intent,omitzero"`    // [tokens, width]: neon213's gate on attention
	Gate      Array  `json:"gate,omitzero"`      // [tokens, hidden]: the MLP's gate
	Output    Array  `json:"output"`             // [tokens, width]
	// Participation is (Σλ)²/Σλ² over the eigenvalues of Output's covariance: about
	// how many directions it uses. It is below both the width and the number of
	// tokens, near 1 when the layer has collapsed, and 0 when nothing varies.
	Participation float64 `json:"participation"`
}

const mostProbed = 2048

// Probe runs the model on a prompt of at most Context tokens, and returns what it records.
func (m *Model) Probe(ctx context.Context, prompt string) (Probe, error) {
	probe := Probe{Tokens: m.stored.Tokenizer.Encode(prompt)}
	if context := m.stored.Config.Dimensions().Context; len(probe.Tokens) < 1 || len(probe.Tokens) > context {
		return Probe{}, fmt.Errorf("the prompt has %d tokens; a probe takes from 1 to the context of %d", len(probe.Tokens), context)
	}
	if len(probe.Tokens) > mostProbed {
		return Probe{}, fmt.Errorf("the prompt has %d tokens; a probe keeps all attention, and takes at most %d", len(probe.Tokens), mostProbed)
	}
	for i := range probe.Tokens {
		probe.Texts = append(probe.Texts, strings.ToValidUTF8(m.stored.Tokenizer.Decode(probe.Tokens[i:i+1]), "\uFFFD"))
	}
	var names []string
	results, err := m.compute(ctx, "the probe", func(g *Graph, p arch.Pass) (outputs []*Node) {
		var ratios []*Node
		p.Recorder = func(name string, value *Node) {
			if value = ConvertDType(value, dtypes.Float32); value.Rank() > 1 && value.Shape().Dim(0) == 1 {
				value = Squeeze(value, 0)
			}
			if names, outputs = append(names, name), append(outputs, value); recordKind(name) == "output" {
				ratios = append(ratios, participation(value))
			}
		}
		hidden, _ := m.stored.Config.Forward(p, Const(g, [][]int32{probe.Tokens}))
		return append(append(outputs, ratios...), hidden) // a model may record nothing
	})
	if err != nil {
		return Probe{}, err
	}
	var layer LayerProbe
	for i, name := range names {
		array := arrayOf(name, results[i])
		field := map[string]*Array{"attention": &layer.Attention, "intent": &layer.Intent, "gate": &layer.Gate}[recordKind(name)]
		switch kind := recordKind(name); {
		case field != nil && field.Values == nil:
			*field = array
		case kind == "multipliers":
			probe.Multipliers = append(probe.Multipliers, array)
		case kind == "output": // a layer's last record
			layer.Name, layer.Output = strings.TrimSuffix(name, ".output"), array
			layer.Participation = float64(results[len(names)+len(probe.Layers)].Floats()[0])
			probe.Layers, layer = append(probe.Layers, layer), LayerProbe{}
		default:
			probe.Others = append(probe.Others, array)
		}
	}
	for _, array := range []Array{layer.Attention, layer.Intent, layer.Gate} {
		if array.Values != nil { // recorded outside arch.Apply
			probe.Others = append(probe.Others, array)
		}
	}
	return probe, nil
}

func recordKind(name string) string { return name[strings.LastIndex(name, ".")+1:] }

// participation needs no eigenvalues: Σλ is the covariance's trace, and Σλ² the sum of its squares.
func participation(x *Node) *Node {
	x = Reshape(x, -1, x.Shape().Dim(-1))
	x = Sub(x, SliceAxis(x, 0, AxisElem(0))) // so that equal rows give exact zeros
	x = Sub(x, ReduceAndKeep(x, ReduceMean, 0))
	x = Div(x, MaxScalar(Sqrt(ReduceAllSum(Square(x))), 1e-30)) // a trace of 1
	squares := ReduceAllSum(Square(Einsum("ti,tj->ij", x, x)))
	return Where(IsPositive(squares), Reciprocal(squares), squares)
}
