package kernel

import (
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/janpfeifer/must"
)

func TestMarkupAndControlCharactersStayText(t *testing.T) {
	const text = "<script>\x1b[2J\xff"
	for _, v := range []view{
		Table{Title: text, Header: []string{text}, Rows: [][]any{{text}}},
		Tokens{Title: text, Tokens: []string{text, text}, Values: []float64{1, math.Inf(1)}, Unit: text},
		plainText(text),
	} {
		if strings.Contains(v.terminal(false), "\x1b") {
			t.Errorf("a %T passes an escape to the terminal", v)
		}
		if html, _ := v.bundle()[mimeHTML].(string); strings.Contains(html, "<script>") {
			t.Errorf("a %T passes a tag to the page", v)
		}
		if svg, found := v.bundle()[mimeSVG].(string); found {
			if err := xml.Unmarshal([]byte(svg), new(struct{})); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for want, item := range map[string]any{
		"cannot show a int":                5,
		"row 1 has 1 values for 2 columns": &Table{Header: []string{"a", "b"}, Rows: [][]any{{1}}},
		"1 values for 3 tokens":            Surprise([]string{"a", "b", "c"}, []float64{-1}),
	} {
		if err := Show(item); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLiveEndsAsAPageOutsideANotebook(t *testing.T) {
	folder := t.TempDir()
	t.Setenv(FiguresVariable, folder)
	live := NewLive("../My run")
	var reporters sync.WaitGroup
	reporters.Go(func() { live.Step(1, 2, 5, 0); live.Step(2, 2, 4, 100) })
	reporters.Go(func() { live.Growth(2, "five layers"); live.Validation(2, 4.5) })
	reporters.Wait()
	must.M(live.Close())
	must.M(live.Close())

	pages := must.M1(filepath.Glob(filepath.Join(folder, "*-my-run.html")))
	if len(pages) != 1 {
		t.Fatalf("the pages are %v", pages)
	}
	page := string(must.M1(os.ReadFile(pages[0])))
	for _, want := range []string{"five layers", `"name":"validation"`, "* plotly.js v"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}
