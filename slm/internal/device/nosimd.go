//go:build !goexperiment.simd

package device

// SIMD reports whether this program was built with GOEXPERIMENT=simd, which the CPU backend needs to be fast.
const SIMD = false
