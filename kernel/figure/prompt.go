package figure

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm"
)

// Texts returns the bytes that each of a model's tokens stands for.
func Texts(m *slm.Model, tokens []int32) []string {
	texts := make([]string, len(tokens))
	for i := range tokens {
		texts[i] = m.Tokenizer().Decode(tokens[i : i+1])
	}
	return texts
}

// spoken turns a scope such as "stages.0.passes.3" into "stage 0, pass 3".
var spoken = strings.NewReplacer(".passes.", ", pass ", "passes.", "pass ", "stages.", "stage ", "blocks.", "layer ", "layers.", "layer ").Replace

// recorded returns one kind of record from each layer that has it, with the layers' names.
func recorded(ctx context.Context, m *slm.Model, prompt, kind string, pick func(slm.LayerProbe) slm.Array) (tokens, names []string, arrays []slm.Array, err error) {
	probe, err := m.Probe(ctx, prompt)
	if err != nil {
		return nil, nil, nil, err
	}
	for _, layer := range probe.Layers {
		if array := pick(layer); array.Values != nil {
			names, arrays = append(names, spoken(layer.Name)), append(arrays, array)
		}
	}
	if arrays == nil {
		err = fmt.Errorf("a %s has no layer that records %q; a model of your own records with Pass.Record, in a layer that arch.Apply runs", m.Config().Architecture(), kind)
	}
	return Texts(m, probe.Tokens), names, arrays, err
}

// Attention draws where each token of a prompt looks, with a slider through the layers and heads.
// Given layers, it draws only those, which leaves a deep model's heads more points each.
func Attention(ctx context.Context, m *slm.Model, prompt string, layers ...int) (plot.Heatmap, error) {
	tokens, names, arrays, err := recorded(ctx, m, prompt, "attention", func(l slm.LayerProbe) slm.Array { return l.Attention })
	if err != nil {
		return plot.Heatmap{}, err
	}
	if len(layers) == 0 {
		for layer := range arrays {
			layers = append(layers, layer)
		}
	}
	var frames []string
	var weights []plot.Matrix
	for _, layer := range layers {
		if layer < 0 || layer >= len(arrays) {
			return plot.Heatmap{}, fmt.Errorf("layer is %d; it must be from 0 to %d", layer, len(arrays)-1)
		}
		for head := range arrays[layer].Shape[0] {
			frames, weights = append(frames, fmt.Sprintf("%s, head %d", names[layer], head)), append(weights, Matrix(arrays[layer].At(head)))
		}
	}
	return plot.Attention(tokens, frames, weights...), nil
}

// Intent draws how far neon213's intent gate opens for each token and channel, with a slider through the layers.
func Intent(ctx context.Context, m *slm.Model, prompt string) (plot.Heatmap, error) {
	return gates(ctx, m, prompt, "Intent gate", "intent", func(l slm.LayerProbe) slm.Array { return l.Intent })
}

// Gates draws the MLP's gate for each token and channel, with a slider through the layers.
func Gates(ctx context.Context, m *slm.Model, prompt string) (plot.Heatmap, error) {
	return gates(ctx, m, prompt, "MLP gate", "gate", func(l slm.LayerProbe) slm.Array { return l.Gate })
}

func gates(ctx context.Context, m *slm.Model, prompt, title, kind string, pick func(slm.LayerProbe) slm.Array) (plot.Heatmap, error) {
	tokens, names, arrays, err := recorded(ctx, m, prompt, kind, pick)
	var matrices []plot.Matrix
	for _, array := range arrays {
		matrices = append(matrices, Matrix(array))
	}
	return plot.Gates(title, tokens, names, matrices...), err
}

// Participation draws about how many directions each layer's output uses over the tokens of a prompt.
func Participation(ctx context.Context, m *slm.Model, prompt string) (plot.Bars, error) {
	var ratios plot.Series
	_, names, _, err := recorded(ctx, m, prompt, "output", func(l slm.LayerProbe) slm.Array {
		ratios.Y = append(ratios.Y, l.Participation)
		return l.Output
	})
	return plot.Participation(names, ratios), err
}

// LogProbs returns the tokens of a text, and the natural logarithm of the probability of each after the first.
func LogProbs(ctx context.Context, m *slm.Model, text string) (tokens []string, logprobs []float64, err error) {
	scores, err := m.Score(ctx, text, 0)
	if err == nil && len(scores.Tokens) < 2 {
		err = fmt.Errorf("the text %s has nothing to predict: it needs at least 2 tokens", strconv.Quote(text))
	}
	for _, logprob := range scores.LogProbs {
		logprobs = append(logprobs, float64(logprob))
	}
	return Texts(m, scores.Tokens), logprobs, err
}

// Surprise draws how unexpected each token of a text is.
func Surprise(ctx context.Context, m *slm.Model, text string) (plot.Bars, error) {
	tokens, logprobs, err := LogProbs(ctx, m, text)
	return plot.Surprise(tokens, logprobs), err
}
