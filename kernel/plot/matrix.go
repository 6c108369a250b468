package plot

import (
	"fmt"
	"math"
	"slices"
)

// A Matrix holds its values row after row. A value that is NaN or infinite is left blank.
type Matrix struct {
	Rows, Columns int
	Values        []float32
}

// NewMatrix fills a matrix from a function.
func NewMatrix(rows, columns int, at func(row, column int) float64) Matrix {
	m := Matrix{Rows: rows, Columns: columns}
	if rows <= 0 || columns <= 0 {
		return m // Drawing it reports the shape.
	}
	m.Values = make([]float32, rows*columns)
	for i := range m.Values {
		m.Values[i] = float32(at(i/columns, i%columns))
	}
	return m
}

// At returns one value.
func (m Matrix) At(row, column int) float32 { return m.Values[row*m.Columns+column] }

func (m Matrix) row(r int) []float32 { return m.Values[r*m.Columns : (r+1)*m.Columns] }

func (m Matrix) check() error {
	if m.Rows <= 0 || m.Columns <= 0 || len(m.Values) != m.Rows*m.Columns {
		return fmt.Errorf("a %d × %d matrix has %d values: it needs rows × columns of them, and at least one", m.Rows, m.Columns, len(m.Values))
	}
	return nil
}

// extent returns the least and greatest finite values, and whether any value is not finite.
func extent[T float32 | float64](values []T) (low, high T, blanks bool) {
	low, high = T(math.Inf(1)), T(math.Inf(-1))
	for _, v := range values {
		if !finite(v) {
			blanks = true
			continue
		}
		if v < low {
			low = v
		}
		if v > high {
			high = v
		}
	}
	return low, high, blanks
}

func finite[T float32 | float64](v T) bool { return v*0 == 0 }

// shrink returns a rows × columns copy of m without the detail that so few samples cannot hold.
// Taking every nth value instead would turn a fast wave into a slow one that is not there.
func (m Matrix) shrink(rows, columns int) Matrix {
	low, high, blanks := extent(m.Values)
	source := m
	if blanks {
		source.Values = slices.Clone(m.Values)
		for i, v := range source.Values {
			if !finite(v) {
				source.Values[i] = 0
			}
		}
	}
	small := Matrix{rows, columns, make([]float32, rows*columns)}
	down, across := lowPass(m.Rows, rows), lowPass(m.Columns, columns)
	line := make([]float32, m.Columns)
	for r, vertical := range down {
		clear(line)
		for i, weight := range vertical.weights {
			addScaled(line, source.row(vertical.first+i), weight)
		}
		for c, horizontal := range across {
			var sum float32
			for i, weight := range horizontal.weights {
				sum += weight * line[horizontal.first+i]
			}
			// The filter rings at an edge, which must not make a probability negative.
			sum = max(low, min(high, sum))
			if blanks && !finite(m.At(vertical.center, horizontal.center)) {
				sum = float32(math.NaN())
			}
			small.row(r)[c] = sum
		}
	}
	return small
}

func addScaled(sum, values []float32, weight float32) {
	sum = sum[:len(values)]
	for i, v := range values {
		sum[i] += weight * v
	}
}

// A window is the weights of the source samples, from first on, that make one new sample.
type window struct {
	first, center int
	weights       []float32
}

// lowPass returns a Lanczos window for each of to samples spread over from samples.
func lowPass(from, to int) []window {
	const (
		lobes = 3
		// The window cuts off gradually, so it starts below the new Nyquist frequency to be done by it.
		cutoff = 0.8
	)
	windows := make([]window, to)
	for i, center := range centers(from, to) {
		if from == to {
			windows[i] = window{i, i, []float32{1}}
			continue
		}
		width := float64(from) / float64(to) / cutoff
		first, last := max(0, int(math.Ceil(center-lobes*width))), min(from-1, int(center+lobes*width))
		weights := make([]float32, last-first+1)
		var total float32
		for j := range weights {
			x := (float64(first+j) - center) / width
			weights[j] = float32(sinc(x) * sinc(x/lobes))
			total += weights[j]
		}
		for j := range weights {
			weights[j] /= total
		}
		windows[i] = window{first, int(math.Round(center)), weights}
	}
	return windows
}

func sinc(x float64) float64 {
	if x == 0 {
		return 1
	}
	return math.Sin(math.Pi*x) / (math.Pi * x)
}

// centers returns where each of to samples lies among from samples.
func centers(from, to int) []float64 {
	positions := make([]float64, to)
	for i := range positions {
		positions[i] = (float64(i)+0.5)*float64(from)/float64(to) - 0.5
	}
	return positions
}
