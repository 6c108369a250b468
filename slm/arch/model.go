// Package arch says what a model is, so that one trainer, one decoder and one
// file format serve every architecture, a user's own included.
//
// A model is a struct of settings with a forward pass. The pass asks for each
// weight by name where it is needed; Weights lists them by tracing it once.
package arch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/gomlx/gomlx/core/graph"
)

// Model is an architecture with its settings. Implement it on a struct that
// embeds Sizes; its exported fields are stored as the model's config.json.
type Model interface {
	// Architecture is the name under which the model is stored.
	Architecture() string
	// Dimensions comes from the embedded Sizes.
	Dimensions() Sizes
	// Forward maps tokens [batch, time] to hidden states [batch, time, width] and
	// returns the output matrix [vocab, width] that turns those into logits.
	// Training, scoring, decoding and probing all call it.
	Forward(p Pass, tokens *graph.Node) (hidden, head *graph.Node)
}

// Sizes are the settings that every model has.
type Sizes struct {
	Context int `json:"context"` // the most tokens that the model sees at once
	Vocab   int `json:"vocab"`   // training fills a zero in from the tokenizer
}

// Dimensions returns s.
func (s Sizes) Dimensions() Sizes { return s }

// Checker is a model that can say what is wrong with its settings.
type Checker interface {
	Check() error
}

// Packer is a model that keeps the documents of a row apart. Its Pass has Docs.
type Packer interface {
	SeparatesDocuments()
}

// Tuner is a model with defaults of its own for the optimizer, which is "muon" or "adamw".
type Tuner interface {
	Tuning(optimizer string) Tuning
}

// Tuning is AdamW's default rate, as a multiple of the recipe's, and the settings of optimizer groups by name.
type Tuning struct {
	RateScale float64
	Groups    map[string]Group
}

// Group is an optimizer group's rate, as a multiple of the run's, and its weight decay.
type Group struct {
	RateScale, Decay float64
}

// Grower is a model that can gain layers and kernel width.
type Grower interface {
	// Size returns the present number of layers and kernel width.
	Size() (layers, kernel int)
	// Resized returns the model with another size. Every weight of the smaller
	// of two sizes must be in the larger, with at most a longer last axis.
	Resized(layers, kernel int) Model
}

// Check returns an error that names the first wrong setting of m.
func Check(m Model) error {
	sizes := m.Dimensions()
	if err := Within(1, 1<<24, map[string]int{"context": sizes.Context, "vocab": sizes.Vocab}); err != nil {
		return err
	}
	if checker, ok := m.(Checker); ok {
		return checker.Check()
	}
	return nil
}

// Within returns an error for the first of the named settings outside [least, most].
func Within(least, most int, settings map[string]int) error {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if value := settings[name]; value < least || value > most {
			return fmt.Errorf("%s is %d; it must be from %d to %d", name, value, least, most)
		}
	}
	return nil
}

// CheckHeads returns an error unless width divides into heads of an even size, as RoPE needs.
func CheckHeads(width, heads int) error {
	if width%(2*heads) != 0 {
		return fmt.Errorf("width %d does not divide into %d heads of an even size; make it a multiple of %d, or change heads", width, heads, 2*heads)
	}
	return nil
}

// Settings returns the settings of m by their JSON keys.
func Settings(m Model) (map[string]any, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	var settings map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return settings, decoder.Decode(&settings)
}

// Describe returns a model's architecture and settings in one line.
func Describe(m Model) string {
	settings, _ := Settings(m) // one that JSON cannot carry shows none
	var words []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		words = append(words, fmt.Sprint(key, " ", settings[key]))
	}
	return m.Architecture() + ": " + strings.Join(words, ", ")
}

// With returns a copy of m with the given settings changed, by their JSON keys.
func With(m Model, changes map[string]any) (Model, error) {
	settings, err := Settings(m)
	if err != nil {
		return nil, err
	}
	known := slices.Collect(maps.Keys(settings))
	for _, field := range reflect.VisibleFields(reflect.Indirect(reflect.ValueOf(m)).Type()) {
		if key, ok := strings.CutSuffix(field.Tag.Get("json"), ",omitempty"); ok {
			known = append(known, cmp.Or(key, field.Name))
		}
	}
	slices.Sort(known)
	maps.Copy(settings, changes)
	changed, value := shallowCopy(m)
	if err := Assign(value.Addr().Interface(), settings, m.Architecture(), "its settings are "+strings.Join(slices.Compact(known), ", ")); err != nil {
		return nil, err
	}
	return changed.Interface().(Model), nil
}

// Assign sets the fields of the struct that target points to, by their JSON keys.
// The error for a key that it lacks names the owner of the settings, and gives the advice.
func Assign(target any, settings map[string]any, owner, advice string) error {
	text, err := json.Marshal(settings)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(target)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the setting %s must be of type %s, not %s", strings.TrimPrefix(wrong.Field, "Config."), wrong.Type, wrong.Value)
	} else if err != nil {
		return fmt.Errorf("%s: %s; %s", owner, strings.TrimPrefix(err.Error(), "json: "), advice)
	}
	return nil
}

// shallowCopy copies m, which may be a struct or a pointer to one, and returns
// the copy with the struct in it. Slices and maps that JSON carries are left
// out, because decoding into them would write through to the original.
func shallowCopy(m Model) (model, value reflect.Value) {
	original := reflect.Indirect(reflect.ValueOf(m))
	value = reflect.New(original.Type()).Elem()
	value.Set(original)
	for _, field := range reflect.VisibleFields(value.Type()) {
		shared := slices.Contains([]reflect.Kind{reflect.Slice, reflect.Map, reflect.Pointer}, field.Type.Kind())
		if target, err := value.FieldByIndexErr(field.Index); err == nil && shared && target.CanSet() && field.Tag.Get("json") != "-" {
			target.SetZero()
		}
	}
	if reflect.TypeOf(m).Kind() == reflect.Pointer {
		return value.Addr(), value
	}
	return value, value
}
