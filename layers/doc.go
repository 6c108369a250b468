// Package layers holds every layer of neon213 and DeltaSLM as a GoMLX graph
// function over explicit weights. It keeps no state and reads no settings, so
// the layers fit into any GoMLX model.
//
// Activations are [batch, time, channels] and matrices are [out, in]. A layer
// computes in the dtype of its activations. Weights may be wider: pass float32
// master weights beside bfloat16 activations, and their gradients come back in
// float32.
//
// Like GoMLX's own operators, a layer panics on a wrong shape while the graph
// is built, and graph.Exec turns that panic into an error.
//
// On GoMLX's Go backend use the option ops_sequential (GOMLX_BACKEND=go:ops_sequential).
// Without it operators race for buffers, and now and then a gradient is wrong.
package layers
