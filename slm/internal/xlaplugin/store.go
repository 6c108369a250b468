//go:build linux && amd64 && cgo && !cpuonly

package xlaplugin

import (
	"crypto/sha512"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/slmlab/slmlab/datasets/cache"
	"github.com/slmlab/slmlab/slm/atomicfile"
)

// store keeps compiled programs in the cache. It only saves time, so whatever goes wrong with it counts as a miss.
type store struct {
	setting func() string // all that decides how a program is compiled
}

var programs store

// Zstandard's checksum also tells a damaged entry.
var (
	packer, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	unpacker, _ = zstd.NewReader(nil)
)

func newStore(pluginPath string, identity func() string) store {
	return store{sync.OnceValue(func() string {
		setting := fmt.Sprintf("%q %q %q", identity(), os.Getenv("XLA_FLAGS"), os.Getenv("LD_LIBRARY_PATH"))
		// A program names algorithms of NVIDIA's libraries, which a plugin looks for one and two folders above itself.
		files := []string{pluginPath}
		for _, up := range []string{"..", "../.."} {
			libraries, _ := filepath.Glob(filepath.Join(filepath.Dir(pluginPath), up, "nvidia", "*", "lib", "*.so*"))
			files = append(files, libraries...)
		}
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				setting += fmt.Sprintf(" %q %d %d", file, info.Size(), info.ModTime().UnixNano())
			}
		}
		return setting
	})}
}

// key returns the path of a program's entry, or "" if there is no cache.
func (s store) key(code, options []byte) string {
	folder, err := cache.Folder("programs")
	if err != nil {
		return ""
	}
	hash := sha512.New()
	fmt.Fprintf(hash, "%s %q ", s.setting(), options)
	hash.Write(code)
	return filepath.Join(folder, fmt.Sprintf("%.16x.zst", hash.Sum(nil)))
}

func (store) read(entry string) []byte {
	packed, err := os.ReadFile(entry)
	if err != nil {
		return nil
	}
	program, err := unpacker.DecodeAll(packed, nil)
	if err != nil {
		return nil
	}
	cache.Use(entry)
	return program
}

func (store) write(entry string, program []byte) {
	folder := filepath.Dir(entry)
	if entry != "" && os.MkdirAll(folder, 0o700) == nil { // entries are run, so no one else may put one there
		cache.Prune(folder)
		_ = atomicfile.Write(folder, atomicfile.Bytes(filepath.Base(entry), packer.EncodeAll(program, nil)))
	}
}
