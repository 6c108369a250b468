package plot

import (
	"encoding/binary"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/janpfeifer/must"
)

type array struct {
	Bytes []byte `json:"bdata"`
	Shape string
}

func values[T float32 | float64](a array) []T {
	decoded := make([]T, len(a.Bytes)/binary.Size(T(0)))
	must.M1(binary.Decode(a.Bytes, binary.LittleEndian, decoded))
	return decoded
}

type decoded struct {
	Data   []struct{ X, Y, Z array }
	Frames []struct{ Data []struct{ Z array } }
	Layout struct {
		ColorAxis struct{ CMin, CMax float64 }
		Shapes    []struct{ X0 float64 }
	}
}

// draw draws a chart, checks what holds for every figure, and returns its numbers.
func draw(t *testing.T, chart Chart) (*Figure, decoded) {
	t.Helper()
	figure, err := chart.Figure()
	if err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal([]byte(figure.SVG), new(struct{})); err != nil {
		t.Errorf("the static picture is malformed: %v", err)
	}
	for attributes := range strings.SplitSeq(figure.SVG, "<") {
		if !strings.HasPrefix(attributes, "image") && (strings.Contains(attributes, "NaN") || strings.Contains(attributes, "Inf")) {
			t.Errorf("the static picture has <%.80s", attributes)
		}
	}
	var numbers decoded
	must.M(json.Unmarshal(figure.Plotly, &numbers))
	return figure, numbers
}

func ones(rows, columns int) Matrix {
	return NewMatrix(rows, columns, func(int, int) float64 { return 1 })
}

func TestShrinkKeepsSlowWavesAndRemovesFastOnes(t *testing.T) {
	const from, to = 768, 96 // 96 samples hold up to 48 cycles.
	for cycles, want := range map[float64]float64{3: 1, 24: 1, 56: 0, 95: 0, 97: 0, 200: 0, 383: 0} {
		wave := func(at float64) float64 { return math.Sin(2*math.Pi*cycles*at/from + 1) }
		across := NewMatrix(4, from, func(_, c int) float64 { return wave(float64(c)) }).shrink(4, to)
		down := NewMatrix(from, 4, func(r, _ int) float64 { return wave(float64(r)) }).shrink(to, 4)
		for i := 4; i < to-4; i++ {
			expected := want * wave(centers(from, to)[i])
			if max(math.Abs(float64(across.At(1, i))-expected), math.Abs(float64(down.At(i, 1))-expected)) > 0.06 {
				t.Fatalf("%g cycles, sample %d: got %g and %g, want %g", cycles, i, across.At(1, i), down.At(i, 1), expected)
			}
		}
	}
}

func TestLargeStacksFit(t *testing.T) {
	for _, size := range []struct{ rows, columns, frames, panels int }{{768, 768, 47, 1}, {4096, 768, 1, 1}, {100, 300, 64, 2}, {40, 40, maxFrames, maxPanels}} {
		noise := NewMatrix(size.rows, size.columns, func(r, c int) float64 { return math.Sin(float64(r*r + c*c*c)) })
		stack := Stack{Frames: make([]string, size.frames), Panels: make([]string, size.panels), At: func(int, int) Matrix { return noise }}
		for _, chart := range []Chart{Surface(stack), Heatmap(stack)} {
			figure, numbers := draw(t, chart)
			if len(figure.Plotly)+len(figure.SVG) > MaxBytes || len(figure.SVG) > 80_000 || len(numbers.Data) != size.panels {
				t.Errorf("%v: %d and %d bytes, %d panels", size, len(figure.Plotly), len(figure.SVG), len(numbers.Data))
			}
		}
	}
}

func TestFramesHoldTheirMatricesAndZeroIsNeutral(t *testing.T) {
	first, second := Matrix{2, 3, []float32{1, 2, 3, 4, 5, 6}}, Matrix{2, 3, []float32{0, 0, -1, 0, 0, 9}}
	_, numbers := draw(t, Surface{Frames: []string{"a", "a"}, Start: 1, At: Each(first, second)})
	if z := numbers.Frames[0].Data[0].Z; !slices.Equal(values[float32](z), first.Values) || z.Shape != "2,3" {
		t.Errorf("frame 0 is %v, shaped %s", values[float32](z), z.Shape)
	}
	if z := values[float32](numbers.Data[0].Z); !slices.Equal(z, second.Values) {
		t.Errorf("it starts at %v", z)
	}
	if colors := numbers.Layout.ColorAxis; colors.CMin != -9 || colors.CMax != 9 {
		t.Errorf("colours span %v", colors)
	}
	if Color(0) != (colorRange{0, 1}).stops()[0] {
		t.Error("zero has two colours")
	}
}

func TestTapsAlignOnNow(t *testing.T) {
	_, numbers := draw(t, Taps(nil, Matrix{1, 1, []float32{7}}, Matrix{1, 3, []float32{1, 2, 3}}))
	if z := values[float32](numbers.Frames[0].Data[0].Z); finite(z[0]) || finite(z[1]) || z[2] != 7 {
		t.Errorf("got %v", z)
	}
}

func TestSurpriseIsInBits(t *testing.T) {
	_, numbers := draw(t, Surprise([]string{"a", "b"}, []float64{math.Log(0.125)}))
	if y := values[float64](numbers.Data[0].Y); finite(y[0]) || math.Abs(y[1]-3) > 1e-12 {
		t.Errorf("got %v", y)
	}
}

func TestLongLossIsAveraged(t *testing.T) {
	run := Run{Loss: slices.Repeat([]float64{1, 3}, 500_000), Growth: []Mark{{10, "wider"}}}
	_, numbers := draw(t, Loss(run, run))
	if y := values[float64](numbers.Data[1].Y); slices.Min(y) != 2 || slices.Max(y) != 2 {
		t.Errorf("the curve spans %g to %g", slices.Min(y), slices.Max(y))
	}
	if marks := numbers.Layout.Shapes; len(marks) != 1 || marks[0].X0 != 10 {
		t.Errorf("the marks are %v", marks)
	}
}

func TestDegenerateNumbersDraw(t *testing.T) {
	for _, y := range [][]float64{{}, {0}, {5, 5}, {math.NaN()}, {1, math.Inf(1), -2}, {1e-30, 1e30}} {
		series := []Series{{Y: y}}
		draw(t, Lines{Series: series})
		draw(t, Lines{Series: series, LogX: true, LogY: true, Marks: []Mark{{X: 0}}})
		if len(y) > 0 {
			draw(t, Bars{Labels: make([]string, len(y)), Series: series})
			draw(t, Heatmap{At: Each(NewMatrix(1, len(y), func(_, c int) float64 { return y[c] }))})
		}
	}
}

func TestLabelsStayText(t *testing.T) {
	const text = "<b>$x$%{y}"
	labels, m := []string{text, "\x00\xff"}, ones(2, 2)
	stack := Stack{Title: text, Value: text, Slider: text, Rows: Axis{text, labels}, Columns: Axis{text, labels}, Frames: labels, Panels: labels, At: Each(m, m)}
	series := []Series{{Name: text, Y: []float64{1, 2}}}
	for _, chart := range []Chart{
		Surface(stack), Heatmap(stack), Bars{text, text, text, labels, series},
		Lines{Title: text, X: text, Y: text, Series: series, Marks: []Mark{{1, text}}},
	} {
		figure, _ := draw(t, chart)
		if plotly := string(figure.Plotly); strings.Contains(plotly, `\u003cb\u003e`) || strings.ContainsAny(plotly, "$<") || strings.Contains(figure.SVG, "<b>") {
			t.Errorf("a %T lets markup through", chart)
		}
	}
	if got := Visible(" é\n\t\xe2"); got != `·é↵\t\xe2` {
		t.Errorf("got %s", got)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	square := ones(2, 2)
	for want, chart := range map[string]Chart{
		"set At":                    Surface{},
		"2 × 2 matrix has 1 values": Attention(nil, nil, Matrix{2, 2, []float32{1}}),
		"frame 1":                   Heatmap{Frames: []string{"a", "b"}, At: Each(square)},
		"the same shape":            Heatmap{Frames: []string{"a", "b"}, At: Each(square, ones(2, 3))},
		"1 row labels":              Gates("", []string{"a"}, nil, square),
		"start frame is 3":          Surface{Start: 3, At: Each(square)},
		"no area":                   Surface{At: Each(ones(1, 5))},
		"at most 1024 frames":       Surface{Frames: make([]string, 2000), At: Each(square)},
		"no series":                 Loss(),
		"1 X values and 2 Y":        Loss(Run{Steps: []float64{1}, Loss: []float64{1, 2}}),
		"0 values for 3 labels":     Surprise([]string{"a", "b", "c"}, nil),
		"over the limit":            Surprise(make([]string, 200_000), make([]float64, 200_000)),
	} {
		if _, err := chart.Figure(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSmoothedKeepsSlopesAndGaps(t *testing.T) {
	got := smoothed([]float64{9, 6, 3, 6, math.NaN(), 2, 4}, 1)
	if fmt.Sprint(got) != "[9 6 5 4.5 NaN 3 3]" {
		t.Errorf("got %v", got)
	}
}

func TestSmallTapsKeepTheirColour(t *testing.T) {
	stack, err := Stack(Taps(nil, Matrix{1, 3, []float32{-0.25, 0.125, 8}})).sample(8)
	if err != nil || stack.colors != (colorRange{-0.25, 0.25}) || !strings.Contains(stack.note(), "±0.25") || stack.matrices[0][0].At(0, 2) != 8 {
		t.Errorf("got %+v, %v", stack, err)
	}
}

func TestDepths(t *testing.T) {
	depths, labels := Depths(3, 1)
	if !slices.Equal(depths, []float64{0, 0.5, 1, 1.5, 2}) || strings.Join(labels, " ") != "0 0.5 1 1.5 2" {
		t.Errorf("got %v, %v", depths, labels)
	}
}

func BenchmarkSurface(b *testing.B) {
	for name, m := range map[string]Matrix{"64x64": ones(64, 64), "768x768": ones(768, 768), "4096x768": ones(4096, 768)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must.M1(Surface{Frames: make([]string, 47), At: func(int, int) Matrix { return m }}.Figure())
			}
		})
	}
}
