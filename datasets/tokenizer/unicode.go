package tokenizer

import (
	"slices"
	"sync"
	"unicode"
	"unicode/utf8"
)

// class is what GPT-2's splitting rule makes of a character.
type class uint8

const (
	other class = iota // also a byte that is not UTF-8
	letter
	number
	whitespace
)

// classify follows Unicode 16, as Hugging Face's library does.
func classify(r rune) class {
	switch {
	case slices.ContainsFunc(newInUnicode17, func(span [2]rune) bool { return span[0] <= r && r <= span[1] }):
		return other
	case unicode.IsLetter(r):
		return letter
	case unicode.IsNumber(r):
		return number
	case unicode.IsSpace(r):
		return whitespace
	}
	return other
}

// newInUnicode17 holds the ranges of letters and numbers that Go's tables have beyond Unicode 16.
var newInUnicode17 = [][2]rune{
	{0x88f, 0x88f}, {0xc5c, 0xc5c}, {0xcdc, 0xcdc}, {0xa7ce, 0xa7cf}, {0xa7d2, 0xa7d2}, {0xa7d4, 0xa7d4},
	{0xa7f1, 0xa7f1}, {0x10940, 0x10959}, {0x10ec5, 0x10ec7}, {0x11db0, 0x11ddb}, {0x11de0, 0x11de9}, {0x16ea0, 0x16eb8},
	{0x16ebb, 0x16ed3}, {0x16ff2, 0x16ff6}, {0x187f8, 0x187ff}, {0x18d09, 0x18d1e}, {0x18d80, 0x18df2}, {0x1e6c0, 0x1e6de},
	{0x1e6e0, 0x1e6e2}, {0x1e6e4, 0x1e6e5}, {0x1e6e7, 0x1e6ed}, {0x1e6f0, 0x1e6f4}, {0x1e6fe, 0x1e6ff}, {0x2b73a, 0x2b73f},
	{0x2cea2, 0x2cead}, {0x323b0, 0x33479},
}

// basicClasses covers the Basic Multilingual Plane. It takes milliseconds to fill, so ASCII text does without it.
var basicClasses = sync.OnceValue(func() (classes *[1 << 16]class) {
	classes = new([1 << 16]class)
	for r := range classes {
		classes[r] = classify(rune(r))
	}
	return classes
})

var asciiClasses = func() (classes [utf8.RuneSelf]class) {
	for r := range classes {
		classes[r] = classify(rune(r))
	}
	return classes
}()

// firstClass returns the class and the size of the first character of text.
func firstClass(text []byte) (class, int) {
	if text[0] < utf8.RuneSelf {
		return asciiClasses[text[0]], 1
	}
	r, size := utf8.DecodeRune(text)
	if r < 1<<16 {
		return basicClasses()[r], size
	}
	return classify(r), size
}
