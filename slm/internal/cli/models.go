package cli

import (
	"os"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/trained"
)

// isTrained reports whether a name stands for one of our trained models. A folder of that name comes first.
func isTrained(name string) bool {
	info, err := os.Stat(name)
	return (err != nil || !info.IsDir()) && slices.Contains(trained.Names(), strings.ToLower(name))
}

// loadModel reads what --model names.
func loadModel(name string, options ...slm.Options) (*slm.Model, error) {
	if isTrained(name) {
		return trained.Load(name, options...)
	}
	return slm.Load(name, options...)
}
