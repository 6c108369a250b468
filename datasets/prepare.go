package datasets

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// shardTokens is how many tokens a full shard holds.
var shardTokens int64 = 1 << 27

// partialPrefix starts the name of a folder that is still being written. It is hidden, so no source includes it.
const partialPrefix = ".partial-"

// Prepare tokenizes o.Sources on all cores into the folder out, which Open then takes as a source.
// out must be new, empty or an earlier prepared folder, which is replaced only once the new one is complete.
func Prepare(ctx context.Context, o Options, out string) (Counts, error) {
	if o.Tokenizer == nil {
		return Counts{}, errNoTokenizer
	}
	old, err := replaceable(out)
	if err != nil {
		return Counts{}, err
	}
	inputs, err := findInputs(ctx, o)
	if err != nil {
		return Counts{}, err
	}
	for _, in := range inputs {
		if in.format == preparedFolder {
			return Counts{}, fmt.Errorf("%s is prepared already: train on it as it is, or prepare the text that it came from", in.name)
		}
	}
	if _, err := os.Stat(out); errors.Is(err, fs.ErrNotExist) {
		defer os.Remove(out) // which succeeds only if it stays empty
	}
	// The work is done inside out, which may be a disk of its own.
	partial, err := newPartial(out)
	if err != nil {
		return Counts{}, err
	}
	defer os.RemoveAll(partial)
	m, err := writePrepared(ctx, inputs, o, partial)
	if err != nil {
		return Counts{}, err
	}
	// The manifest goes first and comes last: without it nothing trusts the folder.
	for _, name := range append([]string{manifestName}, old...) {
		if err := os.RemoveAll(filepath.Join(out, name)); err != nil {
			return Counts{}, err
		}
	}
	for _, file := range append(m.Shards, m.Index, storedFile{Name: tokenizerName}, storedFile{Name: manifestName}) {
		if err := os.Rename(filepath.Join(partial, file.Name), filepath.Join(out, file.Name)); err != nil {
			return Counts{}, err
		}
	}
	return m.Counts, nil
}

// replaceable returns what an earlier Prepare left in out. It refuses a folder that holds only something else.
func replaceable(out string) (old []string, err error) {
	entries, err := os.ReadDir(out)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	_, err = os.Stat(filepath.Join(out, indexName))
	wasPrepared := err == nil
	for _, entry := range entries {
		switch name := entry.Name(); {
		case strings.HasPrefix(name, partialPrefix), wasPrepared && strings.HasSuffix(name, shardSuffix):
			old = append(old, name)
		case !wasPrepared && !isHidden(name) && name != "lost+found":
			return nil, fmt.Errorf("%s holds other files, such as %s: choose a new or empty folder", out, name)
		}
	}
	return old, nil
}

func newPartial(parent string) (string, error) {
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, partialPrefix)
}

// writePrepared fills an empty folder. Nothing is synced, because opening a folder checks all of it.
func writePrepared(ctx context.Context, inputs []input, o Options, folder string) (m manifest, err error) {
	width := tokenWidth(o.Tokenizer)
	shards := &fileWriter{folder: folder, limit: shardTokens * int64(width), name: func(i int) string { return fmt.Sprintf("%05d%s", i, shardSuffix) }}
	index := &fileWriter{folder: folder, limit: math.MaxInt64, name: func(int) string { return indexName }}
	saved := make(chan error) // on a core that would idle while the reader starts
	go func() { saved <- os.WriteFile(filepath.Join(folder, tokenizerName), o.Tokenizer.JSON(), 0o666) }()
	counts, err := tokenize(ctx, inputs, o, shards, index)
	if err = cmp.Or(err, shards.closeFile(), index.closeFile(), <-saved); err != nil {
		return m, err
	}
	m = manifest{formatVersion, o.Tokenizer.Fingerprint(), 8 * width, counts, index.written[0], shards.written}
	data, err := json.MarshalIndent(m, "", "  ")
	return m, errors.Join(err, os.WriteFile(filepath.Join(folder, manifestName), append(data, '\n'), 0o666))
}

// fileWriter writes a series of files of up to limit bytes, and notes their sizes and checksums.
type fileWriter struct {
	folder  string
	name    func(number int) string
	limit   int64
	written []storedFile

	file *os.File
	size int64
	hash xxhash.Digest
}

func (w *fileWriter) Write(data []byte) (n int, err error) {
	for n < len(data) && err == nil {
		if w.file == nil {
			if w.file, err = os.Create(filepath.Join(w.folder, w.name(len(w.written)))); err != nil {
				break
			}
			w.size = 0
			w.hash.Reset()
		}
		fits := data[n:][:min(int64(len(data)-n), w.limit-w.size)]
		_, _ = w.hash.Write(fits) // it cannot fail
		_, err = w.file.Write(fits)
		if n, w.size = n+len(fits), w.size+int64(len(fits)); err == nil && w.size == w.limit {
			err = w.closeFile()
		}
	}
	return n, err
}

func (w *fileWriter) closeFile() error {
	file := w.file
	if file == nil {
		return nil
	}
	w.file, w.written = nil, append(w.written, storedFile{filepath.Base(file.Name()), w.size, checksum(&w.hash)})
	return file.Close()
}
