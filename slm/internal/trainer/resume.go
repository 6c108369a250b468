package trainer

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/slm/internal/runfolder"
)

// record is what run.json holds.
type record struct {
	Settings Settings `json:"settings"`
	Plan     plan     `json:"plan"`
}

// recall returns the job's plan and the checkpoint to go on from, which is nil for a new run.
func recall(job *Job) (plan, *runfolder.Checkpoint, error) {
	stored := record{job.Settings, newPlan(job.Settings, job.Steps)}
	if job.Folder == nil {
		return stored.Plan, nil, nil
	}
	var earlier record
	if found, err := job.Folder.ReadRun(&earlier); err != nil {
		return plan{}, nil, err
	} else if !found {
		return stored.Plan, nil, job.Folder.WriteRun(stored)
	}

	changes := differences(earlier.Settings, job.Settings)
	if job.Steps < earlier.Plan.Steps {
		changes = append(changes, fmt.Sprintf("  steps: %d in the run, %d now (a run can be extended, not shortened)", earlier.Plan.Steps, job.Steps))
	}
	if len(changes) > 0 && job.Folder.Unsaved() {
		return stored.Plan, nil, job.Folder.WriteRun(stored) // the earlier try left nothing to lose
	} else if len(changes) > 0 {
		return plan{}, nil, fmt.Errorf("%w:\n%s\nRepeat the run's settings to go on with it, or choose a new folder with --out; --from starts a new run from its weights",
			ErrOtherSettings, strings.Join(changes, "\n"))
	}

	checkpoint, err := job.Folder.Latest(job.Note)
	if err != nil {
		return plan{}, nil, err
	}
	if checkpoint == nil {
		if checkpoint, err = withoutCheckpoint(job, earlier.Plan); err != nil {
			return plan{}, nil, err
		}
	}
	if job.Steps == earlier.Plan.Steps {
		return earlier.Plan, checkpoint, nil
	}
	done := 0
	if checkpoint != nil {
		done = checkpoint.Step
	}
	job.Note(fmt.Sprintf("extending the run from %d steps to %d", earlier.Plan.Steps, job.Steps))
	stored.Plan = earlier.Plan.extended(job.Settings, done, job.Steps)
	return stored.Plan, checkpoint, job.Folder.WriteRun(stored)
}

// withoutCheckpoint looks after the folder's model, which starting again would overwrite.
// That of a finished run stands in for the checkpoint, and any other is set aside.
func withoutCheckpoint(job *Job, p plan) (*runfolder.Checkpoint, error) {
	m, status, err := job.Folder.Published(job.Model)
	switch {
	case err != nil:
		return nil, nil //nolint:nilerr // there is no whole model to lose
	case status.Step < p.Steps:
		dir, err := job.Folder.SetAside(m, status)
		if err == nil {
			job.Note(fmt.Sprintf("there is no whole checkpoint, so the run starts again; its model of step %d is kept in %s", status.Step, dir))
		}
		return nil, err
	case job.Steps > p.Steps:
		return nil, errors.New("the run is finished and has no whole checkpoint to extend; train on from its weights with --from and a new --out")
	}
	return &runfolder.Checkpoint{Status: status, State: m.Weights}, nil
}

// differences lists the settings that differ, a line each.
func differences(was, now Settings) (lines []string) {
	before, after := map[string]string{}, map[string]string{}
	flatten("", was, before)
	flatten("", now, after)
	keys := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(keys)
	shown := func(value string) string {
		if value == "" {
			return "not set"
		}
		return value
	}
	for _, key := range slices.Compact(keys) {
		if before[key] != after[key] {
			lines = append(lines, fmt.Sprintf("  %s: %s in the run, %s now", strings.TrimPrefix(key[1:], "inputs."), shown(before[key]), shown(after[key])))
		}
	}
	return lines
}

// flatten writes the JSON of each of value's leaves into leaves, under its dotted path.
func flatten(path string, value any, leaves map[string]string) {
	text, _ := json.Marshal(value) // settings are checked, and have been JSON before
	var object map[string]json.RawMessage
	if json.Unmarshal(text, &object) != nil {
		leaves[path] = string(text)
	}
	for key, part := range object {
		flatten(path+"."+key, part, leaves)
	}
}
