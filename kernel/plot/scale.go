package plot

import (
	"math"
	"strconv"
	"unicode/utf8"
)

// A scale maps low…high to the pixels from…to of a static picture.
type scale struct {
	low, high   float64 // powers of ten when logarithmic
	from, to    float64
	logarithmic bool
}

// A tick is a label at a value of an axis.
type tick struct {
	at   float64
	text string
}

// fitScale returns a scale that holds the values with a little room.
func fitScale(values []float64, logarithmic bool, from, to float64) scale {
	if logarithmic {
		powers := make([]float64, len(values))
		for i, v := range values {
			powers[i] = math.Log10(v)
		}
		values = powers
	}
	low, high, _ := extent(values)
	if low > high {
		low, high = 0, 1
	}
	room := 0.03*high - 0.03*low
	if size := max(math.Abs(low), math.Abs(high)); room <= size*1e-12 {
		room = max(size/10, 0.5)
	}
	return scale{low - room, high + room, from, to, logarithmic}
}

// cellScale returns a scale for count cells centred on 0, 1, 2…
func cellScale(count int, from, to float64) scale {
	return scale{low: -0.5, high: float64(count) - 0.5, from: from, to: to}
}

func (s scale) pixel(value float64) float64 {
	if s.logarithmic {
		value = math.Log10(value)
	}
	return s.from + (value-s.low)/(s.high-s.low)*(s.to-s.from)
}

// ticks returns a handful of round values.
func (s scale) ticks() []tick {
	if !s.logarithmic {
		return roundTicks(s.low, s.high, 7, 0)
	}
	if s.high-s.low < 1 {
		return roundTicks(math.Pow(10, s.low), math.Pow(10, s.high), 7, 0)
	}
	var ticks []tick
	for _, power := range roundTicks(math.Floor(s.low), s.high, 8, 1) {
		for _, factor := range []float64{1, 2, 5} {
			value := factor * math.Pow(10, power.at)
			if at := math.Log10(value); at >= s.low && at <= s.high && (factor == 1 || s.high-s.low < 3) {
				ticks = append(ticks, tick{value, number(value)})
			}
		}
	}
	return ticks
}

// roundTicks returns about count multiples of 1, 2 or 5 times a power of ten, at least finest apart.
func roundTicks(low, high float64, count int, finest float64) []tick {
	rough := max((high-low)/float64(count), finest)
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	var ticks []tick
	for i := range count + 1 {
		if value := (math.Ceil(low/step) + float64(i)) * step; value <= high {
			ticks = append(ticks, tick{value, number(value)})
		}
	}
	return ticks
}

func number(value float64) string { return strconv.FormatFloat(value, 'g', 6, 64) }

// labelLength is the most characters of a label that an axis shows.
const labelLength = 18

// labelTicks returns evenly spaced labels, at most limit of them.
func labelTicks(labels []string, limit int) []tick {
	var ticks []tick
	for i := 0; i < len(labels); i += (len(labels) + limit - 1) / limit {
		ticks = append(ticks, tick{float64(i), shorten(labels[i], labelLength)})
	}
	return ticks
}

// longest returns how many characters an axis shows of the longest label.
func longest(labels []string) int {
	length := 0
	for _, label := range labels {
		length = max(length, utf8.RuneCountInString(label))
	}
	return min(length, labelLength)
}
