package datasets

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/edsrzf/mmap-go"

	"github.com/slmlab/slmlab/datasets/tokenizer"
)

// The files of a prepared folder.
const (
	manifestName  = "prepared.json"
	tokenizerName = "tokenizer.json"
	indexName     = "documents.index"
	shardSuffix   = ".tokens" // not .bin, so that a shard without its manifest is never taken for a token file
)

// formatVersion is that of the prepared folders written here.
const formatVersion = 1

// manifest is prepared.json.
type manifest struct {
	Version   int    `json:"version"`
	Tokenizer string `json:"tokenizer"` // its fingerprint
	Bits      int    `json:"bits"`
	Counts
	Index  storedFile   `json:"index"`
	Shards []storedFile `json:"shards"`
}

type storedFile struct {
	Name     string `json:"name"`
	Bytes    int64  `json:"bytes"`
	Checksum string `json:"xxh64"`
}

func checksum(hash *xxhash.Digest) string { return fmt.Sprintf("%016x", hash.Sum64()) }

// document is an entry of the index.
type document struct {
	length int64  // in tokens
	hash   uint64 // of the text
}

const entrySize = 16

func (d document) appendEntry(index []byte) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(index, uint64(d.length)), d.hash)
}

func isPrepared(folder string) bool { return holds(folder, manifestName) }

func readManifest(folder string) (m manifest, err error) {
	data, err := os.ReadFile(filepath.Join(folder, manifestName))
	if err != nil {
		return m, err
	}
	// A newer version may give other keys other types; the decoder still fills in the version.
	if err = json.Unmarshal(data, &m); m.Version > formatVersion {
		return m, fmt.Errorf("%s is a prepared folder of version %d, and this program reads up to %d: update it, or prepare the data again",
			folder, m.Version, formatVersion)
	}
	if err == nil && m.Version < 1 {
		err = errors.New("it has no version")
	}
	if err != nil {
		return m, damagedFolder(folder, fmt.Errorf("%s: %w", manifestName, err))
	}
	return m, nil
}

var errDamaged = errors.New("the prepared folder is damaged")

func damagedFolder(folder string, cause error) error {
	return fmt.Errorf("%s: %w (%w): prepare it again", folder, errDamaged, cause)
}

// DefaultTokenizer returns the tokenizer that the first prepared folder among sources records, or nil if there is none.
func DefaultTokenizer(sources []string) (*tokenizer.Tokenizer, error) {
	at := slices.IndexFunc(sources, func(source string) bool { return source != Opticks && isPrepared(source) })
	if at < 0 {
		return nil, nil
	}
	if _, err := readManifest(sources[at]); err != nil {
		return nil, err
	}
	return tokenizer.Load(context.Background(), filepath.Join(sources[at], tokenizerName))
}

// part is the content of a prepared folder.
type part struct {
	shards    [][]byte
	index     []byte
	tokens    int64 // fewer than the shards hold, if a limit says so
	mappings  []mmap.MMap
	temporary string // a folder to remove on closing
}

// openPrepared maps a prepared folder, having checked all of it: a damaged id would otherwise train silently.
func openPrepared(ctx context.Context, folder string, o Options) (*part, error) {
	m, err := readManifest(folder)
	if err != nil {
		return nil, err
	}
	if m.Tokenizer != o.Tokenizer.Fingerprint() {
		return nil, fmt.Errorf("%s was prepared with another tokenizer: use %s, or prepare the text again with this one",
			folder, filepath.Join(folder, tokenizerName))
	}
	p := &part{tokens: m.Tokens}
	if err := p.mapFiles(ctx, folder, m, o); err != nil {
		if ctx.Err() == nil {
			err = damagedFolder(folder, err)
		}
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *part) mapFiles(ctx context.Context, folder string, m manifest, o Options) error {
	width := int64(tokenWidth(o.Tokenizer))
	progress := newScan(ctx, o.Progress, "checking tokens", m.Index.Bytes+m.Tokens*width)
	var stored, indexed int64
	for i, file := range slices.Concat([]storedFile{m.Index}, m.Shards) {
		if !filepath.IsLocal(file.Name) {
			return fmt.Errorf("%q is not a file of the folder", file.Name)
		}
		path := filepath.Join(folder, file.Name)
		sum, err := progress.checksumFile(path)
		if err != nil {
			return err
		}
		data, err := mapFile(path)
		if err != nil {
			return err
		}
		p.mappings = append(p.mappings, data)
		if int64(len(data)) != file.Bytes || file.Bytes%width != 0 || sum != file.Checksum {
			return fmt.Errorf("%s does not have the size and checksum in %s", file.Name, manifestName)
		}
		if i == 0 {
			p.index = data
		} else {
			p.shards, stored = append(p.shards, data), stored+file.Bytes/width
		}
	}
	for _, d := range (parts{p}).documents() {
		indexed += d.length
	}
	if stored != m.Tokens || indexed != m.Tokens || int64(m.Bits) != 8*width || m.Tokens == 0 {
		return fmt.Errorf("%s declares %d tokens of %d bits; the shards have %d and the index %d", manifestName, m.Tokens, m.Bits, stored, indexed)
	}
	progress.end()
	return nil
}

func mapFile(path string) (mmap.MMap, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && (info.Size() == 0 || info.IsDir()) {
		return nil, fmt.Errorf("%s is empty, or is not a file", path)
	}
	data, err := mmap.Map(file, mmap.RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", path, err)
	}
	return data, nil
}

func (p *part) close() (err error) {
	for _, mapping := range p.mappings {
		err = errors.Join(err, mapping.Unmap())
	}
	if p.temporary != "" {
		err = errors.Join(err, os.RemoveAll(p.temporary))
	}
	*p = part{}
	return err
}

// parts are read one after another.
type parts []*part

func (all parts) close() (err error) {
	for _, p := range all {
		err = errors.Join(err, p.close())
	}
	return err
}

func (all parts) stream(t *tokenizer.Tokenizer) *Stream {
	s := &Stream{width: tokenWidth(t)}
	s.endOfText, _ = t.EndOfText()
	for _, p := range all {
		left := p.tokens * int64(s.width)
		for _, shard := range p.shards {
			shard = shard[:min(int64(len(shard)), left)]
			s.append(shard)
			left -= int64(len(shard))
		}
	}
	return s
}

// documents yields each document with its position in the stream.
func (all parts) documents() iter.Seq2[int64, document] {
	return func(yield func(int64, document) bool) {
		var start int64
		for _, p := range all {
			end := start + p.tokens
			for index := p.index; start < end && len(index) >= entrySize; index = index[entrySize:] {
				length := min(binary.LittleEndian.Uint64(index), uint64(end-start))
				if !yield(start, document{int64(length), binary.LittleEndian.Uint64(index[8:])}) {
					return
				}
				start += int64(length)
			}
		}
	}
}
