package cli

import (
	"fmt"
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
	m, err := slm.Load(name, options...)
	if _, missing := os.Stat(name); err != nil && missing != nil {
		err = fmt.Errorf("there is no folder %s, and the built-in models are %s", name, strings.Join(trained.Names(), " and "))
	}
	return m, err
}
