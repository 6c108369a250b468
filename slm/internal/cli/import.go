package cli

import (
	"fmt"
	"math"
	"path/filepath"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
)

type importCommand struct {
	File      string `arg:"" help:"A neon213 checkpoint of NeonBench, a .pth file."`
	Tokenizer string `required:"" placeholder:"T" help:"The tokenizer that it was trained with, such as NeonBench's tok6.json."`
	Out       string `required:"" placeholder:"DIR" help:"A new or empty folder."`
}

// plainEnglish shows up a wrong tokenizer of the right size, which no shape does.
const plainEnglish = "The water in the river is cold in the winter, and most of the people who live there do not like to swim in it."

func (c importCommand) Run(e *env) error {
	t, err := tokenizer.Load(e.ctx, c.Tokenizer)
	if err != nil {
		return err
	}
	m, err := slm.Import(c.File, t, slm.Options{Device: "cpu"})
	if err != nil {
		return err
	}
	scores, err := m.Score(e.ctx, plainEnglish, 0)
	if err != nil {
		return err
	}
	if err := m.Save(c.Out); err != nil {
		return err
	}
	if loss, chance := meanLoss(scores), math.Log(float64(t.Size())); loss > 0.8*chance {
		e.progress.Note(fmt.Sprintf("its loss on plain English is %.1f, and guessing gives %.1f: it is untrained, or was trained with another tokenizer", loss, chance))
	}
	return e.print(map[string]any{"out": c.Out, "config": m.Config()}, "wrote %s: %s\n", filepath.Clean(c.Out), arch.Describe(m.Config()))
}
