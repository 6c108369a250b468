package decode

import (
	"context"
	"math"
	"math/rand/v2"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/slm/internal/device"
)

// CacheIsRight reports whether decoding with a cache gives the logits of whole
// passes. It does not for a model that looks back in time, or at positions,
// other than through the methods of arch.Pass.
//
// It tries both in float32 on the CPU, where rounding hides nothing: on a prompt
// of one token, which is nearly all padding, and on one that fills the context.
func CacheIsRight(ctx context.Context, s Setup) (right bool, err error) {
	const steps, tolerance = 8, 1e-4
	if s.Device, err = device.Open(device.CPU); err != nil {
		return false, err
	}
	s.Matrices = dtypes.Float32
	e, err := New(ctx, s)
	if err != nil {
		return false, err
	}
	defer e.Free()

	sizes, random := s.Model.Dimensions(), rand.New(rand.NewPCG(1, 2))
	count := min(steps, sizes.Context)
	rows := [][]int32{make([]int32, 1), make([]int32, sizes.Context+1-count)}
	for _, row := range rows {
		for i := range row {
			for row[i] = s.EndOfText; row[i] == s.EndOfText && sizes.Vocab > 1; {
				row[i] = random.Int32N(int32(sizes.Vocab))
			}
		}
	}
	var decoded [2][]float32
	// At this temperature all tokens are alike, so that even a sure model reads varied ones.
	for step, err := range e.Generate(ctx, Request{Prompts: rows, Tokens: count, Sampling: Sampling{Temperature: 1e9}, Seeds: [][2]uint64{{1}, {2}}}) {
		if err != nil {
			return false, ctx.Err() // a model that cannot take one token at a time has no cache
		}
		for i := range rows {
			rows[i], decoded[i] = append(rows[i], step.Tokens[i]), append(decoded[i], step.LogProbs[i])
		}
	}
	scores, err := e.Score(ctx, rows, 0)
	if err != nil {
		return false, err
	}
	for i, score := range scores {
		for j, want := range score.LogProbs[len(score.LogProbs)-count:] {
			if math.Abs(float64(decoded[i][j]-want)) > tolerance {
				return false, nil
			}
		}
	}
	return true, nil
}
