// Package hub lists and downloads files of the Hugging Face hub.
//
// It replaces go-huggingface's client, which neither retries nor resumes a download, lists a whole repository where one
// folder is wanted, and ignores HF_HOME.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Scheme starts the name of anything on the hub.
const Scheme = "hf://"

// Location is a file or folder on the hub.
type Location struct {
	Kind     string // "models" or "datasets"
	Repo     string // owner/name
	Revision string
	Path     string // within the repository; empty for all of it
}

// GPT2 is the place of one of GPT-2's files.
func GPT2(file string) Location { return Location{"models", "openai-community/gpt2", "main", file} }

// Parse reads hf://[datasets/]OWNER/NAME[@REVISION][/PATH].
func Parse(name string) (Location, error) {
	rest, kind := strings.Trim(strings.TrimPrefix(name, Scheme), "/"), "models"
	if after, ok := strings.CutPrefix(rest, "datasets/"); ok {
		rest, kind = after, "datasets"
	}
	owner, rest, _ := strings.Cut(rest, "/")
	repo, path, _ := strings.Cut(rest, "/")
	repo, revision, _ := strings.Cut(repo, "@")
	revision, err := url.PathUnescape(revision)
	if err != nil || owner == "" || repo == "" || strings.ContainsAny(owner+repo, `\:?#%* `) {
		return Location{}, fmt.Errorf("%s is not a place on the hub: write hf://datasets/OWNER/NAME[@REVISION][/PATH]", name)
	}
	return Location{kind, owner + "/" + repo, cmp.Or(revision, "main"), path}, nil
}

// String returns the form that Parse reads.
func (l Location) String() string {
	name := Scheme + l.repoPath()
	if l.Revision != "main" {
		name += "@" + url.PathEscape(l.Revision)
	}
	return strings.TrimSuffix(name+"/"+l.Path, "/")
}

func (l Location) repoPath() string {
	if l.Kind == "models" {
		return l.Repo
	}
	return l.Kind + "/" + l.Repo
}

// versionedPath is the end of a URL: the revision, then the path.
func (l Location) versionedPath() string {
	path := url.URL{Path: l.Path}
	return strings.TrimSuffix(url.PathEscape(l.Revision)+"/"+path.EscapedPath(), "/")
}

// Client talks to one hub and keeps its files in one folder.
type Client struct {
	Endpoint string
	Token    string
	Cache    string        // laid out like the Python client's, so that neither downloads what the other has
	Pause    time.Duration // before the first retry; it doubles with each further one
	Patience time.Duration // how long a connection may stay silent
}

// New returns the client that HF_ENDPOINT, HF_TOKEN, HF_HOME and HF_HUB_CACHE describe.
func New() (*Client, error) {
	home, cache := os.Getenv("HF_HOME"), os.Getenv("HF_HUB_CACHE")
	if home == "" {
		if caches := os.Getenv("XDG_CACHE_HOME"); caches != "" {
			home = filepath.Join(caches, "huggingface")
		} else if user, err := os.UserHomeDir(); err == nil {
			home = filepath.Join(user, ".cache", "huggingface")
		} else if cache == "" {
			return nil, fmt.Errorf("no folder for the hub's files (%w): set HF_HOME", err)
		}
	}
	token := os.Getenv("HF_TOKEN")
	if token == "" && home != "" {
		saved, _ := os.ReadFile(filepath.Join(home, "token")) // left by `hf auth login`, if the user ran it
		token = string(saved)
	}
	return &Client{
		Endpoint: strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		Token:    strings.TrimSpace(token),
		Cache:    cmp.Or(cache, filepath.Join(home, "hub")),
		Pause:    500 * time.Millisecond,
		Patience: time.Minute,
	}, nil
}

func (c *Client) folder(l Location) string {
	return filepath.Join(c.Cache, l.Kind+"--"+strings.ReplaceAll(l.Repo, "/", "--"))
}

var errNotFound = errors.New("the hub has no such file, folder or repository")

// transient marks a failure that another attempt may not meet.
type transient struct {
	error
	wait     time.Duration // what the server asked for, if it did
	attempts int           // how many are worth making, if not the usual six
}

func (t transient) Unwrap() error { return t.error }

// retry repeats attempt until it succeeds, fails for good, or keeps failing without getting further.
func (c *Client) retry(ctx context.Context, attempt func() (advanced bool, err error)) error {
	for failures := 0; ; failures++ {
		advanced, err := attempt()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if advanced {
			failures = 0
		}
		failure, ok := errors.AsType[transient](err)
		if !ok || failures+1 >= cmp.Or(failure.attempts, 6) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(max(c.Pause<<failures, min(failure.wait, 5*time.Minute))):
		}
	}
}

// get requests address from byte offset on. Only the endpoint sees the token, not the hosts that it redirects or links to.
func (c *Client) get(ctx context.Context, address string, offset int64) (*http.Response, error) {
	endpoint, err := url.Parse(c.Endpoint)
	if err != nil || endpoint.Host == "" {
		return nil, fmt.Errorf("HF_ENDPOINT is %q: it must be a URL such as https://huggingface.co", c.Endpoint)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	request.Header.Set("User-Agent", "slmlab")
	request.Header.Set("Accept-Encoding", "identity") // offsets and checksums are those of the stored bytes
	authorize := func(request *http.Request, before []*http.Request) error {
		request.Header.Del("Authorization")
		if c.Token != "" && request.URL.Host == endpoint.Host && request.URL.Scheme == endpoint.Scheme {
			request.Header.Set("Authorization", "Bearer "+c.Token)
		}
		if len(before) > 10 {
			return errors.New("too many redirects")
		}
		return nil
	}
	_ = authorize(request, nil)
	response, err := (&http.Client{CheckRedirect: authorize}).Do(request)
	if err != nil {
		return nil, transient{error: fmt.Errorf("cannot reach the hub: %w", err)}
	}
	status := response.StatusCode
	if status == http.StatusOK || status == http.StatusPartialContent {
		return response, nil
	}
	response.Body.Close()
	err = fmt.Errorf("the hub answered %s", response.Status)
	switch {
	case status == http.StatusNotFound:
		return nil, errNotFound
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil, fmt.Errorf("%w: check the name, and for a private or gated repository set HF_TOKEN to a token with access", err)
	case status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= 500:
		seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
		return nil, transient{error: err, wait: time.Duration(seconds) * time.Second}
	}
	return nil, err
}
