// Package cache locates the folders in which slmlab keeps what it can make again, and keeps them from growing for ever.
package cache

import (
	"os"
	"path/filepath"
	"time"
)

// Setting is the environment variable that names the cache. The default is slmlab in the user's cache folder.
const Setting = "SLMLAB_CACHE"

// Life is how long an entry is kept after its last use.
const Life = 30 * 24 * time.Hour

// Folder returns the path of one kind of entry. It may not exist yet.
func Folder(kind string) (string, error) {
	if root := os.Getenv(Setting); root != "" {
		return filepath.Join(root, kind), nil
	}
	user, err := os.UserCacheDir()
	return filepath.Join(user, "slmlab", kind), err
}

// Use marks an entry as used now.
func Use(entry string) {
	_ = os.Chtimes(entry, time.Now(), time.Now()) // a read-only cache is never pruned either
}

// Prune removes a folder's entries that have outlived Life, as far as it can.
func Prune(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > Life {
			_ = os.RemoveAll(filepath.Join(folder, entry.Name()))
		}
	}
}
