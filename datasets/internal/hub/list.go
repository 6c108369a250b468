package hub

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// File is one version of a file on the hub.
type File struct {
	Location
	Size int64
	ID   string // changes whenever the content does: SHA-256 for a large file, git's object id for a small one
}

// List returns the file at l, or all files beneath it, sorted by path. When the hub cannot be reached it returns the last listing.
func (c *Client) List(ctx context.Context, l Location) ([]File, error) {
	files, err := c.list(ctx, l)
	if _, unreachable := errors.AsType[transient](err); unreachable {
		if saved := c.savedList(l); saved != nil {
			return saved, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l, err)
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
	// The copy only spares a later request, so a cache that cannot take it is no reason to stop.
	if data, err := json.Marshal(files); err == nil && os.MkdirAll(filepath.Dir(c.listPath(l)), 0o777) == nil {
		_ = os.WriteFile(c.listPath(l), data, 0o666)
	}
	return files, nil
}

func (c *Client) listPath(l Location) string {
	return filepath.Join(c.folder(l), "slmlab", fmt.Sprintf("%x.json", sha256.Sum256([]byte(c.Endpoint+l.String()))))
}

func (c *Client) savedList(l Location) (files []File) {
	if data, err := os.ReadFile(c.listPath(l)); err != nil || json.Unmarshal(data, &files) != nil {
		return nil
	}
	return files
}

func (c *Client) list(ctx context.Context, l Location) ([]File, error) {
	files, err := c.tree(ctx, l, "?recursive=true")
	if l.Path == "" || len(files) > 0 || (err != nil && !errors.Is(err, errNotFound)) {
		return files, err
	}
	// The hub lists only folders, so a file is found in its parent.
	parent := l
	parent.Path = strings.TrimPrefix(path.Dir("/"+l.Path), "/")
	if files, err = c.tree(ctx, parent, ""); err != nil {
		return nil, err
	}
	if at := slices.IndexFunc(files, func(f File) bool { return f.Path == l.Path }); at >= 0 {
		return files[at : at+1], nil
	}
	return nil, errNotFound
}

// tree returns the files on every page of a folder's listing.
func (c *Client) tree(ctx context.Context, l Location, query string) (files []File, err error) {
	address := fmt.Sprintf("%s/api/%s/%s/tree/%s%s", c.Endpoint, l.Kind, l.Repo, l.versionedPath(), query)
	for seen := map[string]bool{"": true}; !seen[address]; {
		seen[address] = true
		var body []byte
		err := c.retry(ctx, func() (_ bool, err error) {
			body, address, err = c.page(ctx, address)
			return false, err
		})
		if err != nil {
			return nil, err
		}
		var entries []struct {
			Type, Path, OID string
			Size            int64
			LFS             *struct{ OID string }
		}
		if err := json.Unmarshal(body, &entries); err != nil {
			return nil, fmt.Errorf("%s did not answer with a list of files (%w): check HF_ENDPOINT", c.Endpoint, err)
		}
		for _, entry := range entries {
			if entry.LFS != nil {
				entry.OID = entry.LFS.OID
			}
			if !isHex(entry.OID) { // the id becomes a file name; gated repositories mask it
				entry.OID = fmt.Sprintf("%x", sha256.Sum224(fmt.Append(nil, entry.OID, entry.Path, entry.Size)))
			}
			if entry.Type == "file" {
				files = append(files, File{Location{l.Kind, l.Repo, l.Revision, entry.Path}, entry.Size, entry.OID})
			}
		}
	}
	return files, nil
}

func isHex(s string) bool { return s != "" && strings.Trim(s, "0123456789abcdef") == "" }

var nextLink = regexp.MustCompile(`<([^>]+)>\s*;\s*rel="?next"?`)

// page returns one page of a listing and the address to ask next: the same after a failure, none after the last page.
func (c *Client) page(ctx context.Context, address string) (body []byte, next string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Patience)
	defer cancel()
	response, err := c.get(ctx, address, 0)
	if _, unreachable := errors.AsType[*url.Error](err); unreachable { // most likely offline, which is best said soon
		err = transient{error: err, attempts: 3}
	}
	if err != nil {
		return nil, address, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return nil, address, transient{error: err}
	}
	link := nextLink.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ","))
	if link == nil {
		return body, "", nil
	}
	target, err := response.Request.URL.Parse(link[1])
	if err != nil {
		return nil, address, err
	}
	return body, target.String(), nil
}
