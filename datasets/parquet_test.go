package datasets

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func parquetTexts() (texts []string) {
	for i := range 40 {
		if i%7 != 3 && i != 5 { // null, and empty
			texts = append(texts, fmt.Sprintf("Document %d: naïve light.\nIt ends here.", i))
		}
	}
	return texts
}

func asParquet(texts ...string) []byte {
	type row struct {
		Text string `parquet:"text,snappy"`
	}
	var data bytes.Buffer
	writer := parquet.NewGenericWriter[row](&data, parquet.MaxRowsPerRowGroup(1000))
	for _, text := range texts {
		must(writer.Write([]row{{text}}))
	}
	must(0, writer.Close())
	return data.Bytes()
}

func TestParquetFromPyarrow(t *testing.T) {
	wantText(t, from("testdata/fineweb.parquet"), joined(parquetTexts()...))
	o := from("testdata/other.parquet")
	wantRefusal(t, o, "other.parquet", `no column "text", only ["meta" "tags" "Body" "raw"]`)
	o.Field = "body"
	wantText(t, o, joined(parquetTexts()...))
	for field, want := range map[string]string{"tags": "one string in each row", "meta": "one string in each row", "raw": "row 1: the value is not UTF-8"} {
		o.Field = field
		wantRefusal(t, o, want)
	}
}

func TestParquetOfManyBatches(t *testing.T) {
	texts := numbered(0, 30_000)
	wantText(t, from(file(t, "MANY.PARQUET", string(asParquet(texts...)))), joined(texts...))
}

func TestParquetMemoryDoesNotGrowWithRowGroups(t *testing.T) {
	type row struct {
		Text string `parquet:"text,dict,snappy"`
	}
	const groups, size = 64, 1 << 20
	var data bytes.Buffer
	must(0, parquet.Write(&data, slices.Repeat([]row{{strings.Repeat("a", size)}}, groups), parquet.MaxRowsPerRowGroup(1)))
	values := columnReader{groups: must(parquet.OpenFile(bytes.NewReader(data.Bytes()), int64(data.Len()))).RowGroups()}
	defer values.closeGroup()
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := live()
	for values.row < groups {
		must(0, values.fill(&batch{}))
	}
	if grown := live() - before; grown > groups*size/4 {
		t.Errorf("%d MB are held after the last row", grown>>20)
	}
}

func TestBadParquet(t *testing.T) {
	good := string(must(os.ReadFile("testdata/fineweb.parquet")))
	for content, want := range map[string]string{
		"":                  "is empty",
		string(asParquet()): "no text",
		good[:len(good)/2]:  "cut short",
		"just some text":    "damaged",
		good[:4] + strings.Repeat("\xff", 60) + good[64:]: "row 1:",
	} {
		wantRefusal(t, from(file(t, "bad.parquet", content)), "bad.parquet", want)
	}
}

// FuzzFiles gives any bytes to each reader, which must either refuse them by name or produce ids of the vocabulary.
func FuzzFiles(f *testing.F) {
	names := []string{"f.txt", "f.jsonl", "f.bin", "f", "f.parquet"}
	for kind, content := range []string{"\xff\xfea\x00\r\x00", asJSONLines("a", "b"), llmcShard(20240520, 1, 2, 2, 5, 256), gzipped("{\"text\":\"a\"}"), string(asParquet("a"))} {
		f.Add(uint8(kind), content)
	}
	root := f.TempDir()
	f.Fuzz(func(t *testing.T, kind uint8, content string) {
		path := writeFile(filepath.Join(root, names[int(kind)%len(names)]), content)
		var tokens, index bytes.Buffer
		counts, err := tokenize(t.Context(), must(findOnDisk(path, nil)), from(path), &tokens, &index)
		if err != nil {
			wantError(t, err, path)
			return
		}
		all := parts{{shards: [][]byte{tokens.Bytes()}, index: index.Bytes(), tokens: counts.Tokens}}
		var indexed int64
		for _, d := range all.documents() {
			indexed += d.length
		}
		if err := checkTokens(idsOf(all.stream(byteTokenizer)), 1, byteTokenizer); err != nil || indexed != counts.Tokens {
			t.Fatalf("%d of %d tokens are indexed; %v", indexed, counts.Tokens, err)
		}
	})
}
