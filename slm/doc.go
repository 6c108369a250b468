// Package slm trains, grows, inspects and runs small language models.
//
// Start from a Preset, change what you like, and Train it; or Load a model or
// run folder. Any arch.Model works, a user's own included. Every function
// returns errors; none panics on bad input.
package slm
