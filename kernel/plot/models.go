package plot

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Run is the history of one training run.
type Run struct {
	Name                            string
	Steps, Loss                     []float64
	ValidationSteps, ValidationLoss []float64
	Growth                          []Mark // the steps at which the model grew, and into what
}

// Loss draws each run's training loss as a line and its validation loss as points, with growth marked.
// Several runs would hide each other in their noise, so their lines are smoothed and the first steep fall is cut off.
func Loss(runs ...Run) Lines {
	lines := Lines{Title: "Loss", X: "step", Y: "loss (nats a token)"}
	for _, run := range runs {
		name := run.Name
		if name == "" {
			name = "training"
		}
		lines.Series = append(lines.Series, Series{Name: name, X: run.Steps, Y: run.Loss})
		if len(run.ValidationLoss) > 0 {
			lines.Series = append(lines.Series, Series{
				Name: strings.TrimSpace(run.Name + " validation"), X: run.ValidationSteps, Y: run.ValidationLoss, Points: true, Paired: true,
			})
		}
		for _, mark := range run.Growth {
			if !slices.Contains(lines.Marks, mark) {
				lines.Marks = append(lines.Marks, mark)
			}
		}
	}
	if len(runs) > 1 { // A short run beside a long one must not be cut off whole, or smoothed away.
		shortest := len(slices.MinFunc(runs, func(a, b Run) int { return len(a.Loss) - len(b.Loss) }).Loss)
		lines.Smooth = min(shortest/40, 100)
		for _, run := range runs {
			_, high, _ := extent(slices.Concat(run.Loss[len(run.Loss)/10:], run.ValidationLoss))
			lines.Top = max(lines.Top, 1.02*high)
		}
	}
	return lines
}

// Attention draws causal attention weights, one [query, key] matrix for each frame, such as "layer 1, head 2".
// The future, which a query cannot see, is blank.
func Attention(tokens, frames []string, weights ...Matrix) Heatmap {
	labels := VisibleAll(tokens)
	return Heatmap{
		Title: "Attention", Value: "weight", Frames: named(frames, weights),
		Rows: Axis{"query: the token that looks", labels}, Columns: Axis{"key: the token looked at", labels},
		At: transformed(weights, func(m Matrix) Matrix {
			return NewMatrix(m.Rows, m.Columns, func(query, key int) float64 {
				if key > query {
					return math.NaN()
				}
				return float64(m.At(query, key))
			})
		}),
	}
}

// Gates draws how far each channel's gate opens for each token, one [token, channel] matrix for each frame.
func Gates(title string, tokens, frames []string, gates ...Matrix) Heatmap {
	return Heatmap{
		Title: title, Value: "gate", Frames: named(frames, gates), At: Each(gates...),
		Rows: Axis{"token", VisibleAll(tokens)}, Columns: Axis{Title: "channel"},
	}
}

// Taps draws a causal convolution, one [channel, tap] matrix for each frame, whose last tap is "now".
// The kernels may differ in width: taps that a frame does not have yet are blank.
func Taps(frames []string, taps ...Matrix) Heatmap {
	width := 1
	for _, m := range taps {
		width = max(width, m.Columns)
	}
	var limit float64 // The present token's tap is often so much the largest that it would leave the others no colour.
	for _, m := range taps {
		for i, tap := range m.Values {
			if m.Columns > 0 && i%m.Columns != m.Columns-1 && finite(tap) {
				limit = max(limit, math.Abs(float64(tap)))
			}
		}
	}
	var labels []string
	for back := width - 1; back > 0; back-- {
		labels = append(labels, strconv.Itoa(back))
	}
	return Heatmap{
		Title: "Convolution taps", Value: "weight", Frames: named(frames, taps), Start: max(0, len(taps)-1), Limit: limit,
		Rows: Axis{Title: "channel"}, Columns: Axis{"tokens back", append(labels, "now")},
		At: transformed(taps, func(m Matrix) Matrix {
			return NewMatrix(m.Rows, width, func(channel, column int) float64 {
				if tap := column - (width - m.Columns); tap >= 0 {
					return float64(m.At(channel, tap))
				}
				return math.NaN()
			})
		}),
	}
}

// named returns the labels of the frames, and numbers any matrices that lack one, which would otherwise go unseen.
func named(frames []string, matrices []Matrix) []string {
	for len(frames) < len(matrices) && len(matrices) > 1 {
		frames = append(slices.Clip(frames), strconv.Itoa(len(frames)+1))
	}
	return frames
}

// transformed is [Each] with a change to each matrix. A malformed matrix passes unchanged, for drawing to report.
func transformed(matrices []Matrix, change func(Matrix) Matrix) func(frame, panel int) Matrix {
	return func(frame, panel int) Matrix {
		m := Each(matrices...)(frame, panel)
		if m.check() != nil {
			return m
		}
		return change(m)
	}
}

// Participation draws participation ratios: how many directions are really in use. Each series has one for each layer.
func Participation(layers []string, ratios ...Series) Bars {
	return Bars{Title: "Participation ratio", X: "layer", Y: "dimensions in use", Labels: layers, Series: ratios}
}

// Surprise draws how unexpected each token was, from its natural log probability.
// The first token, which nothing predicts, may lack one.
func Surprise(tokens []string, logprobs []float64) Bars {
	return Bars{
		Title: "Token surprise", X: "token", Y: "surprise (bits)", Labels: VisibleAll(tokens),
		Series: []Series{{Y: Bits(tokens, logprobs)}},
	}
}

// Bits turns natural log probabilities into each token's surprise. If the first token lacks one, it gets NaN.
func Bits(tokens []string, logprobs []float64) []float64 {
	var bits []float64
	if len(logprobs) == len(tokens)-1 {
		bits = append(bits, math.NaN())
	}
	for _, logprob := range logprobs {
		bits = append(bits, -logprob/math.Ln2)
	}
	return bits
}
