package datasets

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/slmlab/slmlab/datasets/opticks"
)

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	return must(unicode.UTF16(order, bom).NewEncoder().String(text))
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const text = "  Naïve 東京 🐕\n\nA second paragraph.\n"
	for extension, clean := range map[string]string{".txt": text, ".md": text, ".jsonl": asJSONLines(text, text+"!")} {
		want := joined(text)
		if extension == ".jsonl" {
			want = joined(text, text+"!")
		}
		crlf := strings.ReplaceAll(clean, "\n", "\r\n")
		for name, content := range map[string]string{
			"clean" + extension:                           clean,
			"bom" + extension:                             "\ufeff" + clean,
			"crlf" + extension:                            crlf,
			"cr" + extension:                              strings.ReplaceAll(clean, "\n", "\r"),
			"blank-lines" + extension:                     "\n \t\n" + clean + "\n  \n",
			"utf-16le" + extension:                        utf16(unicode.LittleEndian, unicode.UseBOM, crlf),
			"utf-16be" + extension:                        utf16(unicode.BigEndian, unicode.UseBOM, clean),
			"UPPER" + strings.ToUpper(extension):          clean,
			"gzip" + extension + ".gz":                    gzipped(clean[:5]) + gzipped(clean[5:]),
			"zstd" + extension + ".zst":                   zstded("\ufeff" + crlf),
			"BOTH" + strings.ToUpper(extension) + ".ZSTD": zstded(clean),
			"mislabelled" + extension:                     gzipped(clean),
		} {
			wantText(t, from(folder(t, map[string]string{name: content})), want)
			piped := from("-")
			piped.Stdin = iotest.OneByteReader(strings.NewReader(content))
			wantText(t, piped, want)
		}
	}
}

func TestLongTextIsOneDocumentWithTheIDsOfTheWhole(t *testing.T) {
	text := strings.TrimSpace(opticks.Text) + strings.Repeat("\n東京。", 100_000) + strings.Repeat("ab", batchSize) + " end\n"
	blanks := strings.Repeat("\n", 2*batchSize)
	o := from(file(t, "long.txt", strings.ReplaceAll(blanks+text+blanks, "\n", "\r\n")))
	o.Tokenizer = wordTokenizer()
	if !slices.Equal(idsOf(whole(t, o)), append(o.Tokenizer.Encode(text), 1999)) {
		t.Error("the ids differ")
	}
	if counts := must(Prepare(t.Context(), o, t.TempDir())); counts.Documents != 1 {
		t.Errorf("%d documents", counts.Documents)
	}
}

func TestSpecialTokenInTextIsText(t *testing.T) {
	if ids := idsOf(whole(t, from(file(t, "a.txt", end)))); slices.Index(ids, 256) != len(end) {
		t.Errorf("got %v", ids)
	}
}

func TestBadTextFiles(t *testing.T) {
	many := strings.Repeat("a line\n", 100_000)
	for _, c := range []struct{ name, content, want string }{
		{"latin-1.txt", many + "caf\xe9\n", "line 100001: the byte 0xe9 is not UTF-8"},
		{"picture.txt", "\x89PNG\r\n\x1a\n\x00\x00", "binary"},
		{"no-bom.txt", utf16(unicode.LittleEndian, unicode.IgnoreBOM, "abc"), "UTF-16 without a byte-order mark"},
		{"cut.txt.gz", gzipped(opticks.Text)[:100_000], "gzip data is cut short"},
		{"header.txt.gz", gzipped("abc")[:5], "gzip data is cut short"},
		{"cut.txt.zst", zstded(opticks.Text)[:100_000], "zstd data is cut short"},
		{"blank.txt", " \n\n", "no text"},
		{"empty.txt", "", "no text"},
	} {
		wantRefusal(t, from(file(t, c.name, c.content)), c.name, c.want)
	}
}

// endless repeats a byte for ever.
type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestOverlongDocumentsAreRefused(t *testing.T) {
	for start, want := range map[string]string{"one\ntwo\n": "64 MiB without a space", "{\"text\": \"a\"}\n{\"text\": \"": "line 2: longer than 64 MiB"} {
		o := from("-")
		o.Stdin = io.MultiReader(strings.NewReader(start), endless('a'))
		wantRefusal(t, o, "standard input", want)
	}
}

func TestReadErrorsAreNotTakenForTheEnd(t *testing.T) {
	for _, cause := range []error{errors.New("the disk failed"), io.ErrUnexpectedEOF} {
		o := from("-")
		o.Stdin = io.MultiReader(strings.NewReader(opticks.Text), iotest.ErrReader(cause))
		wantRefusal(t, o, cause.Error())
	}
}
