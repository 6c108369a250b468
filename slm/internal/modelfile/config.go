package modelfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/slmlab/slmlab/slm/arch"
)

// Format is the version of config.json, and so of a model folder.
const Format = 1

// CheckFormat refuses a stored file's version unless it is the one that this program knows.
func CheckFormat(found, known int) error {
	switch {
	case found > known:
		return fmt.Errorf("it has format %d, and this slmlab reads format %d; use a newer slmlab", found, known)
	case found != known:
		return fmt.Errorf(`it lacks "format": %d, so slmlab did not write it`, known)
	}
	return nil
}

// EncodeConfig returns m as the contents of config.json.
func EncodeConfig(m arch.Model) ([]byte, error) {
	settings, err := arch.Settings(m)
	if err != nil {
		return nil, err
	}
	settings["format"], settings["architecture"] = Format, m.Architecture()
	text, err := json.MarshalIndent(settings, "", " ")
	return append(text, '\n'), err
}

// DecodeConfig reads the contents of config.json as one of the known architectures.
func DecodeConfig(data []byte, known []arch.Model) (arch.Model, error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF")) // as Windows editors save it
	var header struct {
		Format       int    `json:"format"`
		Architecture string `json:"architecture"`
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal(data, &settings); err != nil {
		return nil, fmt.Errorf("it is not a JSON object in UTF-8: %w", err)
	}
	if err := errors.Join(json.Unmarshal(data, &header), CheckFormat(header.Format, Format)); err != nil {
		return nil, err
	}
	changes := map[string]any{}
	for key, value := range settings {
		if key != "format" && key != "architecture" {
			changes[key] = value
		}
	}
	for _, m := range known {
		if m.Architecture() == header.Architecture {
			return arch.With(m, changes)
		}
	}
	return nil, fmt.Errorf("the architecture %q is not built in; a Go program can load it by passing its own model in Options.Architectures", header.Architecture)
}
