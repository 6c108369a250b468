package trainer

import (
	"context"
	"fmt"
)

// validate returns the mean loss of rows spread evenly over the validation set, or nil if it is not finite.
func (t *trainer) validate(ctx context.Context) (*float64, error) {
	program, err := t.stage.validation.wait(ctx)
	if err != nil {
		return nil, err
	}
	length, size := t.Model.Dimensions().Context, int64(t.stage.microBatch)
	rows, sum := min(t.Validation.Len(), int64(t.plan.ValidationRows)), 0.0
	for from := int64(0); from < rows; from += size {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var b batch
		for i := from; i < min(from+size, rows); i++ {
			b.read(t.Validation, i*t.Validation.Len()/rows, length, 0)
		}
		losses, _, err := t.run(program, []batch{b}, []int{int(size)})
		if err != nil {
			return nil, err
		}
		for _, loss := range losses.Floats()[:len(b.keys)] {
			sum += float64(loss)
		}
	}
	if !finite(sum) {
		return nil, nil
	}
	return new(sum / float64(rows)), nil
}

// improved reports whether the latest validation is the best so far, and remembers it.
func (t *trainer) improved() bool {
	loss := t.status.ValidationLoss
	if loss == nil || *loss >= t.bestLoss {
		return false
	}
	t.bestLoss = *loss
	return true
}

// makeUpValidation validates a resumed state, if stopping the run cut that short.
func (t *trainer) makeUpValidation(ctx context.Context) (err error) {
	last := len(t.history) - 1
	if t.Validation == nil || last < 0 || !t.due(t.ValidateEvery) || t.history[last].Step != t.status.Step || t.history[last].ValidationLoss != nil {
		return nil
	}
	if t.status.ValidationLoss, err = t.validate(ctx); err != nil {
		return err
	}
	t.history[last].ValidationLoss = t.status.ValidationLoss
	if _, err = t.Folder.StartLog(t.status.Step - 1); err == nil {
		err = t.Folder.Log(t.history[last:])
	}
	if err != nil {
		return fmt.Errorf("cannot save the run: %w", err)
	} else if t.improved() {
		return t.save(false, true)
	}
	return nil
}
