// Package hubtest is a local server that follows the Hugging Face hub's documented API, for tests.
package hubtest

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// pageSize is small, so that most listings take several pages.
const pageSize = 2

// Hub serves one repository. Like the real hub, it redirects downloads to another host.
type Hub struct {
	API, Storage *httptest.Server

	mutex     sync.Mutex
	files     map[string][]byte
	requests  []*http.Request
	intercept func(http.ResponseWriter, *http.Request) bool
}

// Start serves files as the repository repo, which is OWNER/NAME or datasets/OWNER/NAME. For the rest of the test, the
// environment points to it and to an empty cache.
func Start(t *testing.T, repo string, files map[string][]byte) *Hub {
	h := &Hub{files: files}
	listed := repo
	if !strings.HasPrefix(repo, "datasets/") {
		listed = "models/" + repo
	}
	api, storage := http.NewServeMux(), http.NewServeMux()
	api.HandleFunc("GET /api/"+listed+"/tree/main", h.tree)
	api.HandleFunc("GET /api/"+listed+"/tree/main/{path...}", h.tree)
	api.HandleFunc("GET /"+repo+"/resolve/main/{path...}", func(w http.ResponseWriter, r *http.Request) {
		_, file, _ := strings.Cut(r.URL.EscapedPath(), "/resolve/main/")
		http.Redirect(w, r, h.Storage.URL+"/storage/"+file, http.StatusFound)
	})
	storage.HandleFunc("GET /storage/{path...}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(h.snapshot()[r.PathValue("path")]))
	})
	h.API, h.Storage = httptest.NewServer(h.recording(api)), httptest.NewServer(h.recording(storage))
	t.Cleanup(h.API.Close)
	t.Cleanup(h.Storage.Close)
	t.Setenv("HF_ENDPOINT", h.API.URL)
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_HUB_CACHE", "")
	t.Setenv("HF_TOKEN", "")
	return h
}

func (h *Hub) recording(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.mutex.Lock()
		h.requests = append(h.requests, r.Clone(r.Context()))
		intercept := h.intercept
		h.mutex.Unlock()
		if intercept == nil || !intercept(w, r) {
			next.ServeHTTP(w, r)
		}
	}
}

func (h *Hub) snapshot() map[string][]byte {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return maps.Clone(h.files)
}

func (h *Hub) tree(w http.ResponseWriter, r *http.Request) {
	folder, files, query := r.PathValue("path"), h.snapshot(), r.URL.Query()
	entries := []map[string]any{{"type": "directory", "path": path.Join(folder, "empty"), "oid": "00", "size": 0}}
	found := false
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(files))) { // no order is promised
		rest, beneath := strings.CutPrefix(name, strings.TrimPrefix(folder+"/", "/"))
		if found = found || beneath; beneath && (query.Get("recursive") == "true" || !strings.Contains(rest, "/")) {
			lfs := map[string]any{"oid": fmt.Sprintf("%x", sha256.Sum256(files[name])), "size": len(files[name])}
			entries = append(entries, map[string]any{"type": "file", "path": name, "oid": "ab", "size": len(files[name]), "lfs": lfs})
		}
	}
	if !found {
		http.NotFound(w, r)
		return
	}
	cursor, _ := strconv.Atoi(query.Get("cursor"))
	if entries = entries[cursor:]; len(entries) > pageSize {
		entries = entries[:pageSize]
		query.Set("cursor", strconv.Itoa(cursor+pageSize))
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?%s>; rel="next"`, h.API.URL, r.URL.EscapedPath(), query.Encode()))
	}
	_ = json.NewEncoder(w).Encode(entries) // the client notices
}

// Put adds or replaces a file.
func (h *Hub) Put(name string, content []byte) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.files[name] = content
}

// Intercept shows each later request to handle first, which returns whether it has answered.
func (h *Hub) Intercept(handle func(http.ResponseWriter, *http.Request) bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.intercept = handle
}

// Requests returns those so far whose path starts with prefix. The content of files is under /storage/.
func (h *Hub) Requests(prefix string) []*http.Request {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.DeleteFunc(slices.Clone(h.requests), func(r *http.Request) bool { return !strings.HasPrefix(r.URL.Path, prefix) })
}
