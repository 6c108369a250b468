package cli

import (
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/slmlab/slmlab/slm/internal/modelfile"
)

type exportCommand struct {
	Model string `required:"" placeholder:"DIR" help:"${model}"`
	DType string `name:"dtype" default:"fp32" help:"How the matrices are stored: fp32, fp16, bf16 or int8."`
	Out   string `required:"" placeholder:"DIR" help:"A new or empty folder."`
}

func (c exportCommand) Run(e *env) error {
	m, err := loadModel(c.Model)
	if err != nil {
		return err
	}
	if err := m.Export(c.Out, c.DType); err != nil {
		return err
	}
	info, err := os.Stat(filepath.Join(c.Out, modelfile.WeightsFile))
	if err != nil {
		return err
	}
	return e.print(map[string]any{"out": c.Out, "dtype": c.DType, "bytes": info.Size()},
		"wrote %s: %s of weights in %s\n", c.Out, humanize.IBytes(uint64(info.Size())), c.DType)
}
