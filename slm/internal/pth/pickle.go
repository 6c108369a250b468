package pth

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nlpodyssey/gopickle/pickle"
	"github.com/nlpodyssey/gopickle/types"

	"github.com/slmlab/slmlab/slm/internal/device"
)

// unpickle turns a pickle into plain values, with a view for each tensor.
func unpickle(data []byte) (value any, err error) {
	if err := checkLengths(data); err != nil {
		return nil, err
	}
	u := pickle.NewUnpickler(bytes.NewReader(data))
	u.FindClass = findClass
	u.PersistentLoad = func(id any) (any, error) { return id, nil }
	return device.TryValue(u.Load) // it panics on a key that cannot be hashed, for one
}

// The opcodes that torch.save writes, by the bytes of their argument, and by
// the bytes of the length that their argument starts with.
var (
	fixedArguments   = map[int]string{0: "(.NQRab]}e)stu\x81\x85\x86\x87\x88\x89\x93\x94", 1: "Khq\x80", 2: "M", 4: "Jjr", 8: "G"}
	countedArguments = map[int]string{1: "CU\x8a\x8c", 4: "BTX", 8: "\x95"}
)

const (
	globalOpcode = 'c'  // is followed by two lines
	frameOpcode  = 0x95 // counts the opcodes that follow it
)

// checkLengths walks over the opcodes, because gopickle allocates whatever length one declares.
func checkLengths(data []byte) error {
	size := func(arguments map[int]string, opcode byte) int {
		for size, opcodes := range arguments {
			if strings.IndexByte(opcodes, opcode) >= 0 {
				return size
			}
		}
		return -1
	}
	errShort := errors.New("it is cut short")
	for len(data) > 0 {
		opcode := data[0]
		data = data[1:]
		skip := uint64(0)
		switch fixed, counted := size(fixedArguments, opcode), size(countedArguments, opcode); {
		case fixed >= 0:
			skip = uint64(fixed)
		case counted > len(data):
			return errShort
		case counted > 0:
			var length [8]byte
			copy(length[:], data[:counted])
			skip, data = binary.LittleEndian.Uint64(length[:]), data[counted:]
		case opcode == globalOpcode:
			_, data, _ = bytes.Cut(data, []byte("\n"))
			_, data, _ = bytes.Cut(data, []byte("\n"))
		default:
			return fmt.Errorf("it has the opcode %#x, which a checkpoint has no use for", opcode)
		}
		if skip > uint64(len(data)) {
			return errShort
		} else if opcode != frameOpcode {
			data = data[skip:]
		}
	}
	return nil
}

// dataPackages are what a training script's other values come from.
var dataPackages = []string{"torch", "numpy", "argparse", "pathlib", "collections", "_codecs", "__main__"}

// findClass gives every name a stand-in that only records its arguments.
func findClass(module, name string) (any, error) {
	if root, _, _ := strings.Cut(module, "."); !slices.Contains(dataPackages, root) {
		return nil, fmt.Errorf("it asks to run %q, which is no part of a checkpoint; nothing was run", module+"."+name)
	}
	return &object{class: module + "." + name}, nil
}

// object is a Python class, or the result of calling one.
type object struct {
	class     string
	arguments []any
}

func (o *object) Call(arguments ...any) (any, error)  { return &object{o.class, arguments}, nil }
func (o *object) PyNew(arguments ...any) (any, error) { return o.Call(arguments...) }
func (*object) PySetState(any) error                  { return nil }
func (*object) Set(_, _ any)                          {}

// entries returns the values of a dictionary by their text keys, or nil for anything else.
func entries(value any) map[string]any {
	found := map[string]any{}
	add := func(key, value any) {
		if name, ok := key.(string); ok {
			found[name] = value
		}
	}
	switch dictionary := value.(type) {
	case *types.Dict:
		for _, entry := range *dictionary {
			add(entry.Key, entry.Value)
		}
	case *types.OrderedDict:
		for key, entry := range dictionary.Map {
			add(key, entry.Value)
		}
	default:
		return nil
	}
	return found
}

// elements returns a tuple's values if all are of type T.
func elements[T any](value any) (all []T, ok bool) {
	tuple, ok := value.(*types.Tuple)
	if !ok {
		return nil, false
	}
	for _, element := range *tuple {
		typed, ok := element.(T)
		if !ok && element != nil {
			return nil, false
		}
		all = append(all, typed)
	}
	return all, true
}
