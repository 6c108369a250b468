package slm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/textfile"
)

// Settings are a run's settings as a config file has them: Config's JSON keys,
// with "preset" to start from and a table "model" to change the model's own.
// In place of a folder, "from" may hold a *Model.
type Settings map[string]any

// ReadSettings reads a config file in TOML, of at most 1 MiB.
func ReadSettings(path string) (Settings, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var table map[string]any
	text, err := textfile.Read(file, 1<<20)
	if err == nil {
		err = toml.Unmarshal([]byte(text), &table)
	}
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return nil, fmt.Errorf("%s, line %d: %w", path, line, err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	settings := Settings{}
	settings.merge("", table)
	return settings, nil
}

func (s Settings) merge(prefix string, table map[string]any) {
	for key, value := range table {
		if inner, ok := value.(map[string]any); ok {
			s.merge(prefix+key+".", inner)
		} else {
			s.Set(prefix+key, value)
		}
	}
}

// Set changes the setting with a dotted key, such as "model.width".
func (s Settings) Set(key string, value any) {
	first, rest, nested := strings.Cut(strings.ToLower(key), ".")
	if !nested {
		s[first] = value
		return
	}
	inner, ok := s[first].(Settings)
	if !ok {
		inner = Settings{}
		s[first] = inner
	}
	inner.Set(rest, value)
}

// neverZero are the settings for which Config takes a zero to mean the default, which is not what someone who writes one wants.
var neverZero = []string{"steps", "batch", "accumulate", "devices", "save_minutes", "validate_every", "validation_tokens", "optimizer.rate", "optimizer.muon_rate"}

func (s Settings) checkNumbers(prefix string) error {
	for key, value := range s {
		if inner, ok := value.(Settings); ok {
			if err := inner.checkNumbers(prefix + key + "."); err != nil {
				return err
			}
		} else if number, ok := value.(float64); ok && (math.IsNaN(number) || math.IsInf(number, 0)) {
			return fmt.Errorf("%s%s is %v; it must be finite", prefix, key, number)
		} else if value != nil && slices.Contains(neverZero, prefix+key) && reflect.ValueOf(value).IsZero() {
			return fmt.Errorf("%s%s is 0; it must be more", prefix, key)
		}
	}
	return nil
}

// Config returns the run that the settings describe.
func (s Settings) Config() (c Config, err error) {
	if err := s.checkNumbers(""); err != nil {
		return c, err
	}
	s = maps.Clone(s)
	if name, ok := s["optimizer"].(string); ok {
		s["optimizer"] = Settings{"name": name}
	}
	for _, key := range []string{"data", "validation"} {
		if only, ok := s[key].(string); ok {
			s[key] = []string{only}
		}
	}
	var file struct {
		*Config
		Preset string         `json:"preset"`
		Model  map[string]any `json:"model"`
	}
	from, _ := s["from"].(string)
	loaded, _ := s["from"].(*Model)
	switch preset, _ := s["preset"].(string); {
	case preset != "" || from == "" && loaded == nil:
		c, err = Preset(cmp.Or(preset, DefaultPreset))
	case loaded != nil:
		c.Model = loaded.Config()
	default:
		c.Model, err = modelfile.LoadConfig(from, architectures())
	}
	if err != nil {
		return c, err
	}
	if c.FromModel = loaded; loaded != nil {
		delete(s, "from")
	}
	file.Config = &c
	if err := arch.Assign(&file, s, "the config", "docs/configs.md lists each table's keys, and the model's sizes go under [model]"); err != nil {
		return c, err
	}
	c.Model, err = arch.With(c.Model, file.Model)
	return c, err
}
