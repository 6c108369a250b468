package datasets

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var goodLines = map[string]string{
	`{"text":"a\n\"b\" \\ \/ \u00e9\ud83d\udc15é"}`:      "a\n\"b\" \\ / é🐕é",
	` { "id" : 1 , "text" : "spaced" } `:                 "spaced",
	`{"meta":{"text":"nested"},"text":"outer"}`:          "outer",
	`{"meta":{"text":"nested"},"text":""}`:               "",
	`{"kind":"text","tags":["text","x"],"text":"value"}`: "value",
	`{"a":"\"text\": \"inner\"","text":"real"}`:          "real",
	`{"t\u0065xt":"escaped name"}`:                       "escaped name",
	`{"Text":"capital"}`:                                 "capital",
	`{"Text":"capital","text":"exact","TEXT":"upper"}`:   "exact",
	"\ufeff" + `{"text":"a\r\nb\u0000"}`:                 "a\r\nb\x00",
	`{"text":null}`:                                      "",
	"\t":                                                 "",
}

func TestJSONLines(t *testing.T) {
	for line, text := range goodLines {
		want := joined("first", text, "last")
		if text == "" {
			want = joined("first", "last")
		}
		wantText(t, from(file(t, "a.jsonl", asJSONLines("first")+line+"\n"+`{"text":"last"}`)), want)
	}
	o := from(file(t, "a.ndjson", `{"text":"no","body":"yes"}`))
	o.Field = "body"
	wantText(t, o, joined("yes"))
}

var badLines = map[string]string{
	`{"text":"cut`:             "broken JSON",
	`{"text":"a",}`:            "broken JSON",
	`{`:                        "one whole object on each line",
	`{"text":"a"}{"text":"b"}`: "follows the object",
	`{"text":"a","text":"b"}`:  "duplicate",
	`{"text":"a\ud83d b"}`:     "surrogate",
	`{"text":"a\x"}`:           "escape",
	"{\"text\":\"a\tb\"}":      "broken JSON",
	"{\"text\":\"caf\xe9\"}":   "0xe9 is not UTF-8",
	`[{"text":"a"}]`:           "not a JSON object",
	`{"id":1,"body":"a"}`:      `no field "text", only ["id" "body"]`,
	`{"meta":{"text":"a"}}`:    `only ["meta"]`,
	`{"text":["a"]}`:           "not a string",
}

func TestBadJSONLines(t *testing.T) {
	for line, want := range badLines {
		wantRefusal(t, from(file(t, "bad.jsonl", asJSONLines("a")+"\n"+line+"\n{{\n")), "bad.jsonl: line 3:", want)
	}
	wantRefusal(t, from(file(t, "late.jsonl", asJSONLines(numbered(0, 30_000)...)+"oops\n")), "line 30001:")
}

// checkLine holds the quick way to the careful one, and that to encoding/json.
func checkLine(t rapid.TB, line string) (quick bool) {
	if line = strings.Trim(line, blank); line == "" {
		return false
	}
	parser := newLineParser("text")
	careful, err := parser.appendText(nil, []byte(line))
	text, quick := parser.appendQuickly(nil, []byte(line))
	if quick && (err != nil || string(text) != string(careful)) {
		t.Fatalf("%q: quickly %q, carefully %q, %v", line, text, careful, err)
	}
	var object map[string]json.RawMessage
	var want string
	if err == nil && (json.Unmarshal([]byte(line), &object) != nil || json.Unmarshal(object["text"], &want) == nil && want != string(careful)) {
		t.Fatalf("%q: got %q, want %q", line, careful, want)
	}
	return quick
}

func TestOrdinaryLinesGoTheQuickWay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if !checkLine(t, asJSONLines(rapid.String().Draw(t, "text"))) {
			t.Fatal("it went the slow way")
		}
	})
}

func FuzzJSONLine(f *testing.F) {
	for _, lines := range []map[string]string{goodLines, badLines} {
		for line := range lines {
			f.Add(line)
		}
	}
	f.Fuzz(func(t *testing.T, line string) { checkLine(t, line) })
}
