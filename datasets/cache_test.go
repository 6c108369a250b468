package datasets

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	caches "github.com/slmlab/slmlab/datasets/cache"
)

func ownCache(t *testing.T) string {
	t.Setenv("SLMLAB_CACHE", t.TempDir())
	return must(caches.Folder(cacheKind))
}

func TestCacheIsUsedAndNeverStale(t *testing.T) {
	cache, path := ownCache(t), file(t, "a.jsonl", `{"text":"the light","body":"other"}`)
	check := func(why string, o Options, want string, tokenizes bool) {
		t.Helper()
		progress := tasks{}
		o.Progress = progress
		s := whole(t, o)
		if got := o.Tokenizer.Decode(idsOf(s)); got != want || (progress["tokenizing"] != nil) != tokenizes {
			t.Errorf("%s: got %q after %v", why, got, progress)
		}
		must(0, s.Close())
	}
	check("first", from(path), joined("the light"), true)
	check("again", from(path), joined("the light"), false)
	content := string(must(os.ReadFile(path)))
	check("moved", from(file(t, "b.jsonl", content)), joined("the light"), false)

	writeFile(filepath.Join(cache, namesIn(cache)[0], "00000.tokens"), "damage")
	check("damaged", from(path), joined("the light"), true)
	check("as text", from(file(t, "a.txt", content)), joined(content), true)
	check("tokenizer", Options{Sources: []string{path}, Tokenizer: wordTokenizer()}, joined("the light"), true)
	check("field", Options{Sources: []string{path}, Tokenizer: byteTokenizer, Field: "body"}, joined("other"), true)

	modified := must(os.Stat(path)).ModTime()
	must(0, os.Chtimes(writeFile(path, strings.Replace(content, "light", "night", 1)), modified, modified))
	check("the same size and time", from(path), joined("the night"), true)
}

type onAdvance func()

func (f onAdvance) Advance(string, int64, int64) { f() }

func TestFailuresAndPipesLeaveNothingInTheCache(t *testing.T) {
	cache := ownCache(t)
	wantRefusal(t, from(file(t, "a.jsonl", asJSONLines("a")+"broken")), "line 2")

	changing := from(file(t, "a.txt", "short"))
	changing.Progress = onAdvance(func() { writeFile(changing.Sources[0], "rather longer") })
	wantRefusal(t, changing, "changed while it was being read")

	piped := from("-")
	piped.Stdin = strings.NewReader("text")
	must(0, whole(t, piped).Close())
	if left := namesIn(cache); len(left) > 0 {
		t.Errorf("the cache has %q", left)
	}
}

func TestRunsShareACacheEntry(t *testing.T) {
	cache, o := ownCache(t), from(file(t, "a.txt", "text"))
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() { wantText(t, o, joined("text")) })
	}
	if runs.Wait(); len(namesIn(cache)) != 1 {
		t.Errorf("the cache has %q", namesIn(cache))
	}
}

func TestUnusedEntriesArePruned(t *testing.T) {
	cache, used := ownCache(t), from(file(t, "a.txt", "used"))
	must(0, whole(t, used).Close())
	kept := namesIn(cache)[0]
	must(0, whole(t, from(file(t, "a.txt", "forgotten"))).Close())
	for _, name := range namesIn(cache) {
		must(0, os.Chtimes(filepath.Join(cache, name), time.Time{}, time.Now().Add(-2*caches.Life)))
	}
	whole(t, used)
	whole(t, from(file(t, "a.txt", "new")))
	if len(namesIn(cache)) != 2 || !isPrepared(filepath.Join(cache, kept)) {
		t.Errorf("the cache has %q, and %s was in use", namesIn(cache), kept)
	}
}

func TestOpticksNeedsNoCache(t *testing.T) {
	t.Setenv("SLMLAB_CACHE", file(t, "not-a-folder", ""))
	if c := open(t, from(Opticks)); !strings.Contains(textOf(c.Train), "OPTICKS") || c.Validation.Len() == 0 {
		t.Errorf("%d and %d tokens", c.Train.Len(), c.Validation.Len())
	}
	wantRefusal(t, from(file(t, "a.txt", "a")), "set SLMLAB_CACHE")
}
