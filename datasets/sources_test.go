package datasets

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/slmlab/slmlab/datasets/internal/hubtest"
)

func TestFoldersAndGlobs(t *testing.T) {
	root := folder(t, map[string]string{
		"b.txt": "b", "a/z.md": "az", "a.txt": "a", "README.md": "readme", "[1].txt": "one", "empty.txt": "",
		"code.go": "code", "info.json": "{}", ".hidden.txt": "no", ".git/x.txt": "no",
	})
	in := func(name string) string { return filepath.Join(root, name) }
	must(Prepare(t.Context(), from(in("b.txt")), in("prepared")))
	wantText(t, from(root), joined("readme", "one", "a", "az", "b"))
	wantText(t, from(in("*.txt")), joined("one", "a", "b"))
	wantText(t, from(in("**/*.md")), joined("readme", "az"))
	wantText(t, from(in("a/**")), joined("az"))
	wantText(t, from(in("code.go"), in("prepared"), in("[1].txt"), in("a")), joined("code", "b", "one", "az"))

	wantRefusal(t, from(in("*.csv")), "no file matches")
	wantRefusal(t, from(in("missing")), "missing", "does not exist")
	wantRefusal(t, from(folder(t, map[string]string{"a.pdf": ""})), "has no .txt")
	wantRefusal(t, from(folder(t, map[string]string{"input.txt": "a", "train.bin": "aa"})), "both token files")
	wantRefusal(t, from(), "no data")
	wantRefusal(t, Options{Sources: []string{root}}, "no tokenizer")
}

func TestDataCardIsNotData(t *testing.T) {
	for _, name := range []string{"a.jsonl", "a.json"} {
		wantText(t, from(folder(t, map[string]string{"README.md": "card", name: asJSONLines("a")})), joined("a"))
	}
}

func TestLinksAreFollowedButNotInCircles(t *testing.T) {
	root, elsewhere := folder(t, map[string]string{"a.txt": "a"}), folder(t, map[string]string{"b.txt": "b"})
	if err := os.Symlink(elsewhere, filepath.Join(root, "link")); err != nil {
		t.Skip(err)
	}
	must(0, os.Symlink(root, filepath.Join(elsewhere, "back")))
	wantText(t, from(root), joined("a", "b"))
}

func TestLimits(t *testing.T) {
	root, prepared := folder(t, map[string]string{"1.txt": "abc", "2.jsonl": asJSONLines("def") + "broken"}), t.TempDir()
	must(Prepare(t.Context(), from(file(t, "p.txt", "xyz")), prepared))
	o := from(prepared, root)
	for limit, want := range map[int64]string{2: "xy", 4: "xyz" + end, 6: "xyz" + end + "ab", 12: joined("xyz", "abc", "def")} {
		o.MaxTokens = limit
		wantText(t, o, want)
	}
	o.MaxTokens, o.MaxFiles = 0, 2
	wantText(t, o, joined("xyz", "abc"))
	o.MaxFiles = -1
	wantRefusal(t, o, "-1 files")
}

func TestHubSources(t *testing.T) {
	server := hubtest.Start(t, "datasets/HuggingFaceFW/fineweb-edu", map[string][]byte{
		"README.md":                 []byte("card"),
		"sample/10BT/000.parquet":   asParquet("a", "b"),
		"sample/10BT/001.parquet":   asParquet("c"),
		"sample/10BT/002.jsonl.zst": []byte(zstded(asJSONLines("d"))),
		"sample/100BT/000.parquet":  []byte("broken"),
	})
	const source = "hf://datasets/HuggingFaceFW/fineweb-edu/sample/10BT"
	wantDownloads := func(want int) {
		t.Helper()
		if got := len(server.Requests("/storage/")); got != want {
			t.Errorf("%d downloads, want %d", got, want)
		}
	}
	progress, o := tasks{}, from(source)
	o.MaxTokens, o.Progress = 4, progress
	wantText(t, o, joined("a", "b"))
	wantDownloads(1)
	if len(progress["downloading sample/10BT/000.parquet"]) == 0 {
		t.Errorf("progress: %v", progress)
	}
	o.MaxTokens, o.MaxFiles = 0, 2
	wantText(t, o, joined("a", "b", "c"))
	wantDownloads(2)
	wantText(t, from(source+"/*.parquet", source+"/002.jsonl.zst"), joined("a", "b", "c", "d"))

	must(0, os.RemoveAll(filepath.Join(os.Getenv("HF_HOME"), "hub", "datasets--HuggingFaceFW--fineweb-edu", "blobs")))
	wantText(t, from(source), joined("a", "b", "c", "d")) // the tokens are cached, so the files are not needed
	wantDownloads(3)

	server.Put("sample/10BT/001.parquet", asParquet("x"))
	wantText(t, from(source), joined("a", "b", "x", "d"))
	wantRefusal(t, from(source+"/none"), source+"/none", "no such file")
	wantRefusal(t, from("hf://datasets/HuggingFaceFW/fineweb-edu"), "sample/100BT/000.parquet", "damaged")
}
