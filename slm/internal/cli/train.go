package cli

import (
	"cmp"
	"fmt"
	"path/filepath"

	"github.com/slmlab/slmlab/slm"
)

type trainCommand struct {
	presetFlags
	Out  *string `key:"out" placeholder:"DIR" help:"Run folder. Default: runs/PRESET."`
	From *string `key:"from" placeholder:"DIR" help:"What to fine-tune. ${model}"`
	trainingFlags
	SampleEvery *int `group:"Saving" key:"sample_every" placeholder:"N" help:"Steps between samples of text."`
}

func (c trainCommand) Run(e *env) error {
	config, settings, err := c.config(e, c)
	if err != nil {
		return err
	}
	if config.Out == "" {
		name, _ := settings["preset"].(string)
		if c.Config != "" {
			name = stem(c.Config)
		} else if from := *cmp.Or(c.From, &config.From); from != "" {
			name = filepath.Base(from) + "-tuned"
		}
		config.Out = filepath.Join("runs", cmp.Or(name, slm.DefaultPreset))
	}
	result, err := slm.Train(e.ctx, c.rateOverFile(config))
	if err != nil {
		return err
	}
	skipped := ""
	if result.Skipped > 0 {
		skipped = fmt.Sprintf(" (%d skipped as not finite)", result.Skipped)
	}
	return e.print(struct {
		*slm.Result
		Out string `json:"out"`
	}{result, config.Out}, "%d steps%s in %.1f s, validation loss %.4f; the model is in %s\n",
		result.Steps, skipped, result.Seconds, result.ValidationLoss, config.Out)
}
