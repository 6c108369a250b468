package hub

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmlab/slmlab/datasets/internal/hubtest"
)

var content = bytes.Repeat([]byte("0123456789"), 1000)

func start(t *testing.T) (*hubtest.Hub, *Client) {
	server := hubtest.Start(t, "datasets/o/n", map[string][]byte{
		"README.md": []byte("card"), "d/a b#.txt": content, "d/b.txt": []byte("b"), "d/c.txt": []byte("c"), "d/e/f.txt": []byte("f"),
	})
	t.Setenv("HF_TOKEN", "secret")
	client, err := New()
	if err != nil {
		t.Fatal(err)
	}
	client.Pause = time.Millisecond
	return server, client
}

func at(path string) Location { return Location{"datasets", "o/n", "main", path} }

func fetch(t *testing.T, c *Client) {
	t.Helper()
	path, err := c.Fetch(t.Context(), at("d/a b#.txt"), nil)
	if got, _ := os.ReadFile(path); err != nil || !bytes.Equal(got, content) {
		t.Errorf("got %d bytes, %v; want the file's %d", len(got), err, len(content))
	}
}

func isStorage(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/storage/") }

// sendPart starts to answer a download, and stops after count bytes.
func sendPart(w http.ResponseWriter, r *http.Request, count int) {
	from, _ := strconv.Atoi(strings.Trim(r.Header.Get("Range"), "bytes=-"))
	w.Header().Set("Content-Length", strconv.Itoa(len(content)-from))
	w.WriteHeader(http.StatusPartialContent)
	_, _ = w.Write(content[from:min(from+count, len(content))])
	w.(http.Flusher).Flush()
}

func TestParse(t *testing.T) {
	for name, want := range map[string]Location{
		"hf://datasets/HuggingFaceFW/fineweb-edu/sample/10BT": {"datasets", "HuggingFaceFW/fineweb-edu", "main", "sample/10BT"},
		"hf://datasets/o/n@refs%2Fconvert%2Fparquet/x":        {"datasets", "o/n", "refs/convert/parquet", "x"},
		"hf://o/n": {"models", "o/n", "main", ""},
	} {
		if got, err := Parse(name); got != want || err != nil || got.String() != name {
			t.Errorf("%s: got %#v, %v", name, got, err)
		}
	}
	for _, name := range []string{"hf://", "hf://datasets/o", "hf://datasets/o/n*"} {
		if _, err := Parse(name); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func TestListFollowsPagesAndWorksOffline(t *testing.T) {
	server, client := start(t)
	for _, state := range []string{"online", "offline"} {
		files, err := client.List(t.Context(), at("d"))
		var paths []string
		for _, file := range files {
			paths = append(paths, file.Path)
		}
		if want := []string{"d/a b#.txt", "d/b.txt", "d/c.txt", "d/e/f.txt"}; err != nil || !slices.Equal(paths, want) {
			t.Errorf("%s: got %q, %v; want %q", state, paths, err, want)
		}
		server.API.Close()
	}
	if _, err := client.List(t.Context(), at("d/e")); err == nil || !strings.Contains(err.Error(), "cannot reach the hub") {
		t.Errorf("a folder never listed, offline: %v", err)
	}
}

func TestRefusalsAreNotRetried(t *testing.T) {
	server, client := start(t)
	if _, err := client.List(t.Context(), at("d/missing")); !errors.Is(err, errNotFound) {
		t.Errorf("a missing path: %v", err)
	}
	before := len(server.Requests("/"))
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusUnauthorized); return true })
	_, err := client.List(t.Context(), at("d"))
	if asked := len(server.Requests("/")) - before; err == nil || !strings.Contains(err.Error(), "HF_TOKEN") || asked != 1 {
		t.Errorf("after %d requests: %v", asked, err)
	}
}

func TestTokenReachesOnlyTheEndpoint(t *testing.T) {
	server, client := start(t)
	fetch(t, client)
	for _, r := range server.Requests("/") {
		if got := r.Header.Get("Authorization"); (got == "Bearer secret") == isStorage(r) {
			t.Errorf("%s had the authorization %q", r.URL, got)
		}
	}
}

func TestHomeHoldsTokenAndFiles(t *testing.T) {
	server, _ := start(t)
	t.Setenv("HF_TOKEN", "")
	if err := os.WriteFile(filepath.Join(os.Getenv("HF_HOME"), "token"), []byte("saved\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := New()
	if err != nil || client.Token != "saved" {
		t.Fatalf("got %+v, %v", client, err)
	}
	fetch(t, client)
	asked := len(server.Requests("/"))
	fetch(t, client)
	blobs, _ := filepath.Glob(filepath.Join(os.Getenv("HF_HOME"), "hub", "datasets--o--n", "blobs", "*"))
	if again := len(server.Requests("/")) - asked; len(blobs) != 1 || again != 0 {
		t.Errorf("the cache has %q, and a second fetch made %d requests", blobs, again)
	}
}

func TestDownloadSurvives(t *testing.T) {
	type handler = func(w http.ResponseWriter, r *http.Request, attempt int32) bool
	for name, trouble := range map[string]handler{
		"a busy server": func(w http.ResponseWriter, _ *http.Request, attempt int32) bool {
			if attempt < 4 {
				w.WriteHeader([]int{http.StatusTooManyRequests, http.StatusServiceUnavailable}[attempt%2])
			}
			return attempt < 4
		},
		"more cuts than retries": func(w http.ResponseWriter, r *http.Request, _ int32) bool { sendPart(w, r, 700); return true },
		"a server that ignores ranges": func(w http.ResponseWriter, r *http.Request, attempt int32) bool {
			if r.Header.Del("Range"); attempt == 1 {
				sendPart(w, r, 700)
			}
			return attempt == 1
		},
		"silence": func(w http.ResponseWriter, r *http.Request, attempt int32) bool {
			if attempt == 1 {
				sendPart(w, r, 700)
				<-r.Context().Done()
			}
			return attempt == 1
		},
		"wrong bytes": func(w http.ResponseWriter, _ *http.Request, attempt int32) bool {
			if attempt == 1 {
				_, _ = w.Write(make([]byte, len(content)))
			}
			return attempt == 1
		},
	} {
		t.Run(name, func(t *testing.T) {
			server, client := start(t)
			client.Patience = 500 * time.Millisecond
			var attempts atomic.Int32
			server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				return isStorage(r) && trouble(w, r, attempts.Add(1))
			})
			fetch(t, client)
		})
	}
}

func TestWrongBytesAreNeverKept(t *testing.T) {
	server, client := start(t)
	files, err := client.List(t.Context(), at("d/b.txt"))
	if err != nil {
		t.Fatal(err)
	}
	server.Put("d/b.txt", []byte("x"))
	if _, err := client.Download(t.Context(), files[0], nil); err == nil || !strings.Contains(err.Error(), "checksum") || client.has(files[0]) {
		t.Errorf("got %v", err)
	}
}

func TestInterruptedDownloadGoesOnInTheNextRun(t *testing.T) {
	server, client := start(t)
	server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if isStorage(r) {
			sendPart(w, r, 4000)
			<-r.Context().Done()
		}
		return isStorage(r)
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := client.Fetch(ctx, at("d/a b#.txt"), func(done, _ int64) {
		if done == 4000 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	server.Intercept(nil)
	fetch(t, client)
	if got := server.Requests("/storage/")[1].Header.Get("Range"); got != "bytes=4000-" {
		t.Errorf("the second run asked for %q", got)
	}
}

func TestRunsShareOneDownload(t *testing.T) {
	server, client := start(t)
	var runs sync.WaitGroup
	for range 3 {
		runs.Go(func() { fetch(t, client) })
	}
	runs.Wait()
	if got := len(server.Requests("/storage/")); got != 1 {
		t.Errorf("%d downloads", got)
	}
}
