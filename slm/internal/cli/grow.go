package cli

import (
	"errors"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
)

type growCommand struct {
	Model  string `required:"" placeholder:"DIR" help:"${model}"`
	Layers int    `placeholder:"N" help:"Number of layers to grow to."`
	Kernel int    `placeholder:"K" help:"Kernel width to grow to."`
	Seed   uint64 `placeholder:"N" help:"Seed of the new layers' weights."`
	Out    string `required:"" placeholder:"DIR" help:"New folder for the grown model."`
}

func (c growCommand) Run(e *env) error {
	if c.Layers == 0 && c.Kernel == 0 {
		return errors.New("say what to grow to, with --layers, --kernel or both")
	}
	model, err := loadModel(c.Model)
	if err != nil {
		return err
	}
	if model, err = model.Grow(e.ctx, slm.Growth{Layers: c.Layers, Kernel: c.Kernel, Seed: c.Seed}); err != nil {
		return err
	}
	if err := model.Save(c.Out); err != nil {
		return err
	}
	layers, kernel := model.Config().(arch.Grower).Size()
	return e.print(map[string]any{"layers": layers, "kernel": kernel, "out": c.Out},
		"%d layers, kernel %d, in %s; train it on with `slm train --from`\n", layers, kernel, c.Out)
}
