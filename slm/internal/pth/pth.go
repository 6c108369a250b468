// Package pth reads the tensors of a PyTorch checkpoint, and makes a neon213 of
// NeonBench's. It runs nothing that the file names, and allocates in proportion
// to the file's real size. gopickle's own pytorch package does not bound its
// allocations, and converts float16 wrongly.
package pth

import (
	"archive/zip"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/slmlab/slmlab/slm/internal/tensor"
)

const (
	mostPickleBytes = 4 << 20 // thousands of tensors take less than 1 MiB
	mostExpansion   = 8       // of the file's size, for compression and for tensors that share a storage
)

var storageTypes = map[string]dtypes.DType{
	"torch.FloatStorage": dtypes.Float32, "torch.HalfStorage": dtypes.Float16, "torch.BFloat16Storage": dtypes.BFloat16,
}

type archive struct {
	files  map[string]*zip.File // by their path below the one folder
	budget uint64               // bytes that may still be allocated
}

// Read returns the state_dict in a file of torch.save, bare or under a key such as "model".
func Read(file io.ReaderAt, size int64) (tensor.Set, error) {
	zipped, err := zip.NewReader(file, size)
	if err != nil {
		return nil, fmt.Errorf("cut short, or not a checkpoint that PyTorch 1.6 or later saved (%w)", err)
	}
	a := &archive{map[string]*zip.File{}, mostExpansion * uint64(size)}
	for _, f := range zipped.File {
		_, name, _ := strings.Cut(f.Name, "/")
		a.files[name] = f
	}
	if order, err := a.read("byteorder", 16); err == nil && string(order) != "little" {
		return nil, fmt.Errorf("its byte order is %q; save it again on a little-endian machine", order)
	}
	data, err := a.read("data.pkl", mostPickleBytes)
	if err != nil {
		return nil, err
	}
	value, err := unpickle(data)
	if err != nil {
		return nil, fmt.Errorf("data.pkl: %w", err)
	}
	state := entries(value)
	for _, key := range []string{"model", "model_state_dict", "state_dict"} {
		if inner := entries(state[key]); inner != nil {
			state = inner
		}
	}
	if len(state) == 0 {
		return nil, errors.New("it holds no state_dict; save one with torch.save(model.state_dict(), path)")
	}
	tensors := tensor.Set{}
	for _, name := range slices.Sorted(maps.Keys(state)) {
		t, err := a.tensor(state[name])
		if err != nil {
			return nil, fmt.Errorf("the tensor %q: %w", name, err)
		}
		// torch.compile and DistributedDataParallel put these in front.
		tensors[strings.TrimPrefix(strings.Replace(name, "_orig_mod.", "", 1), "module.")] = t
	}
	return tensors, nil
}

func (a *archive) read(name string, most uint64) ([]byte, error) {
	f := a.files[name]
	if f == nil {
		return nil, fmt.Errorf("the archive lacks %q", name)
	} else if f.UncompressedSize64 > min(most, a.budget) {
		return nil, fmt.Errorf("%q claims %d bytes, far more than a checkpoint of this size holds", name, f.UncompressedSize64)
	}
	a.budget -= f.UncompressedSize64
	r, err := f.Open()
	if err != nil {
		return nil, fmt.Errorf("%q: %w", name, err)
	}
	defer r.Close()
	data := make([]byte, f.UncompressedSize64)
	if _, err = io.ReadFull(r, data); err == nil {
		_, err = io.Copy(io.Discard, r) // the checksum is compared at the end
	}
	if err != nil {
		return nil, fmt.Errorf("%q is damaged: %w", name, err)
	}
	return data, nil
}

// tensor reads the result of _rebuild_tensor_v2(("storage", type, key, device, count), offset, shape, strides, ...).
func (a *archive) tensor(value any) (tensor.Tensor, error) {
	errNone := errors.New("it is not a plain tensor; the file must hold a state_dict, bare or under the key \"model\"")
	call, ok := value.(*object)
	if ok && call.class == "torch._utils._rebuild_parameter" && len(call.arguments) > 0 {
		call, ok = call.arguments[0].(*object)
	}
	if !ok || call.class != "torch._utils._rebuild_tensor_v2" || len(call.arguments) < 4 {
		return tensor.Tensor{}, errNone
	}
	storage, _ := elements[any](call.arguments[0])
	offset, hasOffset := call.arguments[1].(int)
	dimensions, hasDimensions := elements[int](call.arguments[2])
	strides, _ := elements[int](call.arguments[3])
	if len(storage) < 3 || !hasOffset || !hasDimensions || len(strides) != len(dimensions) || len(dimensions) > 8 {
		return tensor.Tensor{}, errNone
	}
	class, hasClass := storage[1].(*object)
	key, hasKey := storage[2].(string)
	if !hasClass || !hasKey {
		return tensor.Tensor{}, errNone
	}
	dtype, known := storageTypes[class.class]
	if !known {
		return tensor.Tensor{}, fmt.Errorf("it is a %q, and not float32, float16 or bfloat16", class.class)
	}
	data, err := a.read(path.Join("data", key), a.budget)
	if err != nil {
		return tensor.Tensor{}, err
	}
	return view(data, dtype, offset, dimensions, strides)
}

// view picks a tensor out of its storage, and is never larger than that.
func view(storage []byte, dtype dtypes.DType, offset int, dimensions, strides []int) (tensor.Tensor, error) {
	width := dtype.Size()
	stored := len(storage) / width
	count, last, contiguous := 1, offset, true
	errOutside := fmt.Errorf("its shape %v does not fit the %d values that are stored for it", dimensions, stored)
	if offset < 0 || offset >= stored {
		return tensor.Tensor{}, errOutside
	}
	for axis, size := range slices.Backward(dimensions) {
		if size == 1 { // its stride can be anything
			continue
		}
		stride := strides[axis]
		if size < 1 || size > stored/count || stride < 0 || stride > (stored-1-last)/(size-1) { // divided, so that nothing overflows
			return tensor.Tensor{}, errOutside
		}
		contiguous = contiguous && stride == count
		count, last = count*size, last+(size-1)*stride
	}
	shape := shapes.Make(dtype, dimensions...)
	if contiguous {
		return tensor.Tensor{Shape: shape, Data: storage[offset*width:][:count*width]}, nil
	}
	t := tensor.Zeros(shape)
	for i, indices := range shape.Iter() {
		at := offset
		for axis, index := range indices {
			at += index * strides[axis]
		}
		copy(t.Data[i*width:], storage[at*width:][:width])
	}
	return t, nil
}
