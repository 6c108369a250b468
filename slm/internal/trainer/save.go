package trainer

import (
	"fmt"
	"maps"
	"time"

	"github.com/gomlx/compute"

	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// saving is a state on its way to the disk, beside training.
type saving struct {
	copied chan struct{} // closed once the state has left the device
	sound  chan bool     // whether the state is worth keeping: its next loss is finite
	done   chan error
}

// save starts writing the present state as a checkpoint, as the best model, or
// as both. A step that diverges shows it only in the next one's loss, so nothing
// is written until `confirm` says how that went.
func (t *trainer) save(checkpoint, best bool) error {
	if err := t.finishSaving(); err != nil {
		return err
	}
	s := &saving{make(chan struct{}), make(chan bool, 1), make(chan error, 1)}
	stage, state, status := t.stage, t.state, t.status
	go func() {
		s.done <- device.Try(func() error {
			named, err := device.TryValue(func() (tensor.Set, error) { return download(stage, state, checkpoint) })
			close(s.copied)
			if err != nil || !<-s.sound {
				return err
			}
			m := t.modelOf(stage, named)
			if best {
				err = t.Folder.SaveBest(m, t.frozen, status)
			}
			if checkpoint && err == nil {
				err = t.Folder.Save(m, runfolder.Checkpoint{Status: status, State: named})
			}
			return err
		})
	}()
	if t.saving = s; checkpoint {
		t.savedStep, t.savedAt = status.Step, time.Now()
	}
	return nil
}

// confirm says whether the state being saved, if any, proved sound. Only the first word counts.
func (t *trainer) confirm(sound bool) {
	if t.saving != nil {
		select {
		case t.saving.sound <- sound:
		default:
		}
	}
}

// finishSaving waits for the state being saved, if any.
func (t *trainer) finishSaving() error {
	if t.saving == nil {
		return nil
	}
	t.confirm(true)
	err := <-t.saving.done
	if t.saving = nil; err != nil {
		return fmt.Errorf("cannot save the run: %w. Earlier checkpoints are whole: mend this and repeat the command to go on", err)
	}
	return nil
}

// checkSaving returns the error of a save that has failed, without waiting for one under way.
func (t *trainer) checkSaving() error {
	if t.saving == nil || len(t.saving.done) == 0 {
		return nil
	}
	return t.finishSaving()
}

// awaitCopy returns once no save needs the present state.
func (t *trainer) awaitCopy() {
	if t.saving != nil {
		<-t.saving.copied
	}
}

// replaceState frees the present state.
func (t *trainer) replaceState(state []compute.Buffer) {
	t.awaitCopy()
	device.Free(t.state...)
	t.state = state
}

// download returns a stage's trained weights by name, and the optimizer's state if asked.
func download(s *stage, state []compute.Buffer, withOptimizer bool) (tensor.Set, error) {
	named := tensor.Set{}
	for i, slot := range s.optimizer.Slots {
		if slot.Suffix == "" || withOptimizer {
			stacked, err := device.Download(state[i])
			if err != nil {
				return nil, err
			}
			slot.Unstack(stacked[0], named)
		}
	}
	return named, nil
}

// modelOf makes a whole model of a stage's trained weights.
func (t *trainer) modelOf(s *stage, named tensor.Set) modelfile.Model {
	weights := maps.Clone(t.frozen)
	for _, w := range s.optimizer.Trained() {
		weights[w.Name] = named[w.Name]
	}
	return modelfile.Model{Config: s.model, Weights: weights, Tokenizer: t.Tokenizer}
}

// model returns the model as it is now.
func (t *trainer) model() (modelfile.Model, error) {
	named, err := download(t.stage, t.state, false)
	return t.modelOf(t.stage, named), err
}
