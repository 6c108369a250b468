package hub

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Fetch returns the local path of a file that is not expected to change. Once it is in the cache, the hub is not asked again.
func (c *Client) Fetch(ctx context.Context, l Location, report func(done, total int64)) (string, error) {
	files := c.savedList(l)
	if len(files) != 1 || !c.has(files[0]) {
		var err error
		if files, err = c.List(ctx, l); err != nil {
			return "", err
		}
	}
	if len(files) != 1 {
		return "", fmt.Errorf("%s is not a file", l)
	}
	return c.Download(ctx, files[0], report)
}

func (c *Client) blobPath(f File) string { return filepath.Join(c.folder(f.Location), "blobs", f.ID) }

func (c *Client) has(f File) bool {
	info, err := os.Stat(c.blobPath(f))
	return err == nil && info.Size() == f.Size
}

// Download returns the local path of f, first fetching whatever part of it the cache lacks. report may be nil.
func (c *Client) Download(ctx context.Context, f File, report func(done, total int64)) (string, error) {
	if report == nil {
		report = func(_, _ int64) {}
	}
	if !c.has(f) {
		if err := c.download(ctx, f, report); err != nil {
			return "", fmt.Errorf("downloading %s: %w", f.Location, err)
		}
	}
	return c.blobPath(f), nil
}

func (c *Client) download(ctx context.Context, f File, report func(done, total int64)) error {
	locks := filepath.Join(c.Cache, ".locks", filepath.Base(c.folder(f.Location)))
	for _, folder := range []string{locks, filepath.Dir(c.blobPath(f))} {
		if err := os.MkdirAll(folder, 0o777); err != nil {
			return fmt.Errorf("%w: set HF_HOME to a folder that can be written", err)
		}
	}
	lock := flock.New(filepath.Join(locks, f.ID+".lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	if c.has(f) { // another process held the lock
		return nil
	}

	partial, err := os.OpenFile(c.blobPath(f)+".incomplete", os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	defer partial.Close()
	var furthest int64
	err = c.retry(ctx, func() (bool, error) {
		reached, err := c.extend(ctx, f, partial, report)
		if err == nil {
			return false, verify(f, partial, reached)
		}
		advanced := reached > furthest
		furthest = max(furthest, reached)
		return advanced, err
	})
	if err != nil {
		return err
	}
	if err := errors.Join(partial.Sync(), partial.Close()); err != nil {
		return err
	}
	report(f.Size, f.Size)
	return os.Rename(partial.Name(), c.blobPath(f))
}

// extend appends the rest of f to partial, and returns the size reached.
func (c *Client) extend(ctx context.Context, f File, partial *os.File, report func(done, total int64)) (int64, error) {
	size, err := partial.Seek(0, io.SeekEnd)
	if err != nil || size >= f.Size {
		return size, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.Patience, func() { cancel(fmt.Errorf("nothing arrived for %s", c.Patience)) })
	defer silence.Stop()
	response, err := c.get(ctx, fmt.Sprintf("%s/%s/resolve/%s", c.Endpoint, f.repoPath(), f.versionedPath()), size)
	if err != nil {
		return size, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK { // the server ignored the range and starts again
		size = 0
	}
	buffer := make([]byte, 256<<10)
	for size <= f.Size {
		n, readErr := response.Body.Read(buffer)
		if _, err := partial.WriteAt(buffer[:n], size); err != nil {
			return size, err
		}
		silence.Reset(c.Patience)
		if size += int64(n); size < f.Size {
			report(size, f.Size)
		}
		if readErr == io.EOF && size >= f.Size {
			break
		}
		if readErr != nil {
			return size, transient{error: fmt.Errorf("interrupted after %d of %d bytes (%w): run again to go on from there", size, f.Size, readErr)}
		}
	}
	return size, nil
}

// verify empties partial unless it is the file that the listing described.
func verify(f File, partial *os.File, size int64) error {
	intact := size == f.Size
	if intact && len(f.ID) == 2*sha256.Size {
		sum := sha256.New()
		if _, err := io.Copy(sum, io.NewSectionReader(partial, 0, size)); err != nil {
			return err
		}
		intact = hex.EncodeToString(sum.Sum(nil)) == f.ID
	}
	if intact {
		return nil
	}
	if err := partial.Truncate(0); err != nil {
		return err
	}
	return transient{error: errors.New("what arrived does not have the size and checksum that the hub lists")}
}
