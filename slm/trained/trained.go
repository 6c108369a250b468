// Package trained holds two small models that write English: a DeltaSLM and a grown neon213.
// Importing it adds 11 MB to a program. README.md, beside this file, says how they were made.
//
// They learned from English Wikipedia, by Wikipedia's contributors (CC BY-SA 3.0).
package trained

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/slm"
)

// The models.
const (
	DeltaSLM = "deltaslm-mini"
	Neon     = "neon213-mini"
)

//go:embed deltaslm-mini neon213-mini
var folders embed.FS

// Names returns the names that Load takes.
func Names() []string { return []string{DeltaSLM, Neon} }

// Load returns one of the models. It takes at most one Options.
func Load(name string, options ...slm.Options) (*slm.Model, error) {
	if !slices.Contains(Names(), strings.ToLower(name)) {
		return nil, fmt.Errorf("there is no trained model %q; there are %s", name, strings.Join(Names(), " and "))
	}
	return slm.LoadFS(folders, strings.ToLower(name), options...)
}
