package datasets

import (
	"os"
	"path/filepath"
	"testing"
)

func TestStampFollowsFiles(t *testing.T) {
	dir := t.TempDir()
	sources, seen := []string{Opticks, dir}, map[string]bool{"": true}
	for _, file := range [][2]string{{"a.txt", "one"}, {"a.txt", "longer"}, {"b.txt", "two"}} {
		if err := os.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o666); err != nil {
			t.Fatal(err)
		}
		stamp := Stamp(sources)
		if seen[stamp] || stamp != Stamp(sources) {
			t.Errorf("after writing %q the stamp is %q", file, stamp)
		}
		seen[stamp] = true
	}
	for _, source := range []string{"-", filepath.Join(dir, "missing.txt")} {
		if stamp := Stamp([]string{Opticks, source}); stamp != "" {
			t.Errorf("%s has the stamp %q", source, stamp)
		}
	}
}
