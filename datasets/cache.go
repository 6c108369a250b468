package datasets

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/slmlab/slmlab/datasets/cache"
)

// readersVersion is part of every cache key. Raise it when the same file would give other tokens.
const readersVersion = 1

// cacheKind is the part of the cache that holds tokens.
const cacheKind = "prepared-tokens"

func noCache(cause error) error {
	return fmt.Errorf("cannot keep tokens in the cache (%w): set %s to a folder that can be written", cause, cache.Setting)
}

// openCached returns the tokens of inputs, preparing them unless the cache has them.
func openCached(ctx context.Context, inputs []input, o Options) (*part, error) {
	if !slices.ContainsFunc(inputs, func(in input) bool { return in.origin != builtIn }) {
		var tokens, index bytes.Buffer
		counts, err := tokenize(ctx, inputs, o, &tokens, &index)
		return &part{shards: [][]byte{tokens.Bytes()}, index: index.Bytes(), tokens: counts.Tokens}, err
	}
	folder, err := cache.Folder(cacheKind)
	if err != nil {
		return nil, noCache(err)
	}
	if slices.ContainsFunc(inputs, isPiped) {
		return openOnce(ctx, inputs, o, folder)
	}
	before := stamps(inputs)
	key, err := cacheKey(ctx, inputs, o)
	if err != nil {
		return nil, err
	}
	entry := filepath.Join(folder, key)
	if _, err := os.Stat(entry); err == nil {
		cache.Use(entry)
		if p, err := openPrepared(ctx, entry, o); err == nil || ctx.Err() != nil {
			return p, err
		}
		if err := os.RemoveAll(entry); err != nil {
			return nil, noCache(err)
		}
	}
	partial, err := prepareInCache(ctx, inputs, o, folder)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(partial)
	for i, stamp := range stamps(inputs) {
		if stamp != before[i] { // so the tokens may not be those of the key
			return nil, fmt.Errorf("%s changed while it was being read: run again once it is complete", inputs[i].name)
		}
	}
	if err := os.Rename(partial, entry); err != nil && !isPrepared(entry) { // another process may have been quicker
		return nil, noCache(err)
	}
	return openPrepared(ctx, entry, o)
}

// openOnce prepares inputs that cannot be read again to be recognised, so their folder lasts only while it is open.
func openOnce(ctx context.Context, inputs []input, o Options, folder string) (*part, error) {
	partial, err := prepareInCache(ctx, inputs, o, folder)
	if err != nil {
		return nil, err
	}
	p, err := openPrepared(ctx, partial, o)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(partial))
	}
	p.temporary = partial
	return p, nil
}

func prepareInCache(ctx context.Context, inputs []input, o Options, folder string) (string, error) {
	cache.Prune(folder)
	partial, err := newPartial(folder)
	if err != nil {
		return "", noCache(err)
	}
	if _, err := writePrepared(ctx, inputs, o, partial); err != nil {
		return "", errors.Join(err, os.RemoveAll(partial))
	}
	return partial, nil
}

// stamps returns the size and modification time of each input on disk.
func stamps(inputs []input) [][2]int64 {
	all := make([][2]int64, len(inputs))
	for i, in := range inputs {
		if info, err := os.Stat(in.name); err == nil && in.origin == onDisk {
			all[i] = [2]int64{info.Size(), info.ModTime().UnixNano()}
		}
	}
	return all
}

// cacheKey covers all that decides the tokens. It reads each local file, since a size and a time can stay as they were.
func cacheKey(ctx context.Context, inputs []input, o Options) (string, error) {
	key := sha256.New()
	fmt.Fprintf(key, "%d %d %s %q %d\n", formatVersion, readersVersion, o.Tokenizer.Fingerprint(), o.Field, o.MaxTokens)
	local := slices.DeleteFunc(slices.Clone(inputs), func(in input) bool { return in.origin != onDisk })
	progress := newScan(ctx, o.Progress, "checking files", totalSize(local))
	for _, in := range inputs {
		content := in.remote.ID
		if in.origin == onDisk {
			var err error
			if content, err = progress.checksumFile(in.name); err != nil {
				return "", err
			}
		}
		fmt.Fprintln(key, in.origin, in.format, in.size, content)
	}
	progress.end()
	return fmt.Sprintf("%.16x", key.Sum(nil)), nil
}

// scan takes the checksums of files, which is quick enough to go unreported unless they are large.
type scan struct {
	ctx         context.Context
	report      func(done, total int64)
	done, total int64
	buffer      []byte
}

func newScan(ctx context.Context, progress Progress, task string, total int64) *scan {
	if total < 1<<30 {
		progress = nil
	}
	return &scan{ctx: ctx, report: reporter(progress, task), total: total, buffer: make([]byte, 256<<10)}
}

func (s *scan) checksumFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	for hash := xxhash.New(); s.ctx.Err() == nil; {
		n, err := file.Read(s.buffer)
		if err == io.EOF {
			return checksum(hash), nil
		}
		if err != nil {
			return "", err
		}
		_, _ = hash.Write(s.buffer[:n]) // it cannot fail
		if s.done += int64(n); s.done < s.total {
			s.report(s.done, s.total)
		}
	}
	return "", s.ctx.Err()
}

func (s *scan) end() { s.report(s.total, s.total) }
