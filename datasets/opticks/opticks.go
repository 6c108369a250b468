// Package opticks embeds Isaac Newton's Opticks (fourth edition, 1730; public domain), so that there is always something to train on.
package opticks

import _ "embed" // for go:embed

// Text is the whole book: 567 kB of UTF-8, as transcribed by Distributed Proofreaders for Project Gutenberg.
//
//go:embed opticks.txt
var Text string
