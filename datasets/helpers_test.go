package datasets

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/slmlab/slmlab/datasets/tokenizer"
)

func TestMain(m *testing.M) {
	cache := must(os.MkdirTemp("", "slmlab-test"))
	defer os.RemoveAll(cache)
	must(0, os.Setenv("SLMLAB_CACHE", cache))
	must(0, flag.Set("rapid.seed", "1"))
	m.Run()
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	byteTokenizer = must(tokenizer.Load(context.Background(), tokenizer.Bytes))
	wordTokenizer = sync.OnceValue(func() *tokenizer.Tokenizer {
		return must(LearnTokenizer(context.Background(), Options{Sources: []string{Opticks}}, 2000))
	})
)

const end = "<|endoftext|>"

// optional returns the path of data that is not part of the repository, or skips the test.
func optional(t testing.TB, path string) string {
	path = filepath.Join("../../shared", path)
	if _, err := os.Stat(path); err != nil {
		t.Skip(err)
	}
	return path
}

func from(sources ...string) Options { return Options{Sources: sources, Tokenizer: byteTokenizer} }

func writeFile(path, content string) string {
	must(0, os.MkdirAll(filepath.Dir(path), 0o777))
	return must(path, os.WriteFile(path, []byte(content), 0o666))
}

// file writes content to a folder of its own.
func file(t testing.TB, name, content string) string {
	return writeFile(filepath.Join(t.TempDir(), name), content)
}

func folder(t *testing.T, files map[string]string) string {
	root := t.TempDir()
	for name, content := range files {
		writeFile(filepath.Join(root, name), content)
	}
	return root
}

func asJSONLines(texts ...string) string {
	var lines strings.Builder
	for _, text := range texts {
		must(0, json.NewEncoder(&lines).Encode(map[string]string{"text": text}))
	}
	return lines.String()
}

func numbered(from, to int) (texts []string) {
	for i := from; i < to; i++ {
		texts = append(texts, fmt.Sprintf("This is document %d.", i))
	}
	return texts
}

func joined(texts ...string) string { return strings.Join(texts, end) + end }

func gzipped(content string) string {
	var data bytes.Buffer
	writer := gzip.NewWriter(&data)
	must(writer.Write([]byte(content)))
	must(0, writer.Close())
	return data.String()
}

func zstded(content string) string { return string(zstd.EncodeTo(nil, []byte(content))) }

func idsOf(s *Stream) []int32 {
	ids := make([]int32, s.Len())
	s.Read(0, ids)
	return ids
}

func textOf(s *Stream) string { return byteTokenizer.Decode(idsOf(s)) }

func documentsOf(s *Stream) []string { return strings.Split(strings.TrimSuffix(textOf(s), end), end) }

func whole(t *testing.T, o Options) *Stream {
	t.Helper()
	s, err := OpenWhole(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { must(0, s.Close()) })
	return s
}

func open(t *testing.T, o Options) *Corpus {
	t.Helper()
	c, err := Open(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { must(0, c.Close()) })
	return c
}

func wantText(t *testing.T, o Options, want string) {
	t.Helper()
	if got := o.Tokenizer.Decode(idsOf(whole(t, o))); got != want {
		t.Errorf("%s: got %.300q, want %.300q", o.Sources, got, want)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(err.Error(), phrase) }) {
		t.Errorf("got %v, want an error with %q", err, phrases)
	}
}

func wantRefusal(t *testing.T, o Options, phrases ...string) {
	t.Helper()
	_, err := OpenWhole(t.Context(), o)
	wantError(t, err, phrases...)
}

// tasks is a Progress that keeps each task's calls.
type tasks map[string][][2]int64

func (p tasks) Advance(task string, done, total int64) {
	p[task] = append(p[task], [2]int64{done, total})
}
