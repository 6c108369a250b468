package tensor

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/nlpodyssey/safetensors"
)

var storedTypes = map[dtypes.DType]safetensors.DType{
	dtypes.Float32:  safetensors.F32,
	dtypes.Float16:  safetensors.F16,
	dtypes.BFloat16: safetensors.BF16,
	dtypes.Int8:     safetensors.I8,
	dtypes.Int32:    safetensors.I32,
}

// Write stores tensors and metadata in the safetensors format.
func Write(w io.Writer, tensors Set, metadata map[string]string) error {
	views := make(map[string]safetensors.TensorView, len(tensors))
	for name, t := range tensors {
		dimensions := mapped(t.Shape.Dimensions, func(n int) uint64 { return uint64(n) })
		view, err := safetensors.NewTensorView(storedTypes[t.Shape.DType], dimensions, t.Data)
		if err != nil {
			return fmt.Errorf("tensor %s: %w", name, err)
		}
		views[name] = view
	}
	return safetensors.SerializeToWriter(views, metadata, w)
}

// Read loads a safetensors file.
func Read(path string) (Set, map[string]string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	tensors, metadata, err := Parse(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return tensors, metadata, nil
}

// Parse reads the contents of a safetensors file. The tensors share data's memory.
func Parse(data []byte) (Set, map[string]string, error) {
	headerSize, header, err := safetensors.ReadMetadata(data)
	if err != nil {
		return nil, nil, fmt.Errorf("cut short, damaged, or not a safetensors file (%w)", err)
	}
	body, tensors := data[8+headerSize:], Set{}
	for name, info := range header.Tensors() {
		t := Tensor{Data: body[info.DataOffsets[0]:info.DataOffsets[1]]}
		for dtype, stored := range storedTypes {
			if stored == info.DType {
				t.Shape.DType = dtype
			}
		}
		if t.Shape.DType == dtypes.InvalidDType {
			return nil, nil, fmt.Errorf("tensor %s has the unsupported type %s", name, info.DType)
		}
		if len(t.Data) == 0 {
			return nil, nil, fmt.Errorf("tensor %s is empty", name)
		}
		if (8+headerSize+info.DataOffsets[0])%info.DType.Size() != 0 {
			t.Data = slices.Clone(t.Data) // to align it
		}
		t.Shape = shapes.Make(t.Shape.DType, mapped(info.Shape, func(n uint64) int { return int(n) })...)
		tensors[name] = t
	}
	return tensors, header.Metadata(), nil
}

// Checksum returns the CRC-32C of the tensors, with their names and shapes, and of the texts.
func Checksum(tensors Set, texts ...string) string {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		header := append([]byte(name), storedTypes[t.Shape.DType].String()...)
		for _, size := range t.Shape.Dimensions {
			header = binary.LittleEndian.AppendUint64(header, uint64(size))
		}
		sum.Write(header)
		sum.Write(t.Data)
	}
	for _, text := range texts {
		sum.Write([]byte(text))
	}
	return fmt.Sprintf("%08x", sum.Sum32())
}
