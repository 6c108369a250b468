package datasets

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// counting returns the stream 0, 1, 2… in spans of 7 tokens.
func counting(length int) *Stream {
	ids, s := make([]int32, length), &Stream{width: 4, endOfText: -1}
	for i := range ids {
		ids[i] = int32(i)
	}
	for span := range slices.Chunk(ids, 7) {
		s.append(appendTokens(nil, span, 4))
	}
	return s
}

// order returns which rows of a counting stream are at [from, to), for a context of 1.
func order(rows *Rows, from, to int64) (numbers []int32) {
	tokens := make([]int32, 2)
	for i := from; i < to; i++ {
		rows.Read(i, tokens, nil)
		numbers = append(numbers, tokens[0])
	}
	return numbers
}

func TestRowsAreWholeWindows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		length, context := rapid.IntRange(0, 100).Draw(t, "length"), rapid.IntRange(1, 20).Draw(t, "context")
		s := counting(length)
		rows, count, tokens := s.Rows(context), 0, make([]int32, context+1)
		for start := 0; start+context+1 <= length; start, count = start+context, count+1 {
			if rows.Read(int64(count), tokens, nil); !slices.Equal(tokens, idsOf(s)[start:][:context+1]) || tokens[0] != int32(start) {
				t.Fatalf("row %d is %v", count, tokens)
			}
		}
		if rows.Len() != int64(count) || rows.Need(count) != nil || rows.Need(count+1) == nil {
			t.Fatalf("%d rows, want %d", rows.Len(), count)
		}
	})
	wantError(t, counting(100).Rows(32).Need(4), "too little text for one batch", "there are 100 tokens", "needs 129")
}

func TestDocumentNumbers(t *testing.T) {
	rows := whole(t, from(file(t, "a.jsonl", asJSONLines("ab", "c", "defg", "h", "ijk")))).Rows(5)
	tokens, docs := make([]int32, 6), make([]int32, 5)
	for i, want := range [][]int32{{0, 0, 0, 1, 1}, {0, 0, 0, 0, 0}, {0, 0, 1, 1, 1}} {
		if rows.Read(int64(i), tokens, docs); !slices.Equal(docs, want) {
			t.Errorf("%q: got %v, want %v", byteTokenizer.Decode(tokens), docs, want)
		}
	}
	shuffled := rows.Shuffled(1)
	if allocations := testing.AllocsPerRun(10, func() { shuffled.Read(77, tokens, docs) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestEachEpochIsAFreshPermutation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count, epoch, seed := rapid.Int64Range(1, 300).Draw(t, "rows"), rapid.Int64Range(0, 1e12).Draw(t, "epoch"), rapid.Uint64().Draw(t, "seed")
		rows := counting(int(count) + 1).Rows(1)
		of := func(seed uint64, epoch int64) []int32 {
			return order(rows.Shuffled(seed), epoch*count, (epoch+1)*count)
		}
		got := of(seed, epoch)
		if !slices.Equal(slices.Sorted(slices.Values(got)), order(rows, 0, count)) {
			t.Fatalf("not a permutation: %v", got)
		}
		if count > 12 && (slices.Equal(got, of(seed, epoch+1)) || slices.Equal(got, of(seed+1, epoch)) || slices.Equal(of(seed+1, epoch), of(seed, epoch+1))) {
			t.Fatal("an order came twice")
		}
	})
}

// Saved runs resume on this order.
func TestTheOrderIsFixed(t *testing.T) {
	if got, want := order(counting(1001).Rows(1).Shuffled(7), 997, 1003), []int32{177, 49, 844, 343, 959, 164}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestShufflingIsEven(t *testing.T) {
	for _, count := range []uint64{10, 10_000_000_000} {
		var cells [10][10]float64 // by the tenths in which two neighbours land
		for key := range uint64(20_000) {
			cells[permute(0, count, mix(key))*10/count][permute(1, count, mix(key))*10/count]++
		}
		expected, chiSquared := 20_000/90.0, 0.0
		if count > 10 {
			expected = 200
		}
		for a := range cells {
			for b, seen := range cells[a] {
				if a != b {
					chiSquared += (seen - expected) * (seen - expected) / expected
				}
			}
		}
		if chiSquared > 140 { // exceeded once in a thousand times, with 90 degrees of freedom
			t.Errorf("%d rows: χ² is %.0f", count, chiSquared)
		}
	}
}

func TestFingerprintIsOfTheTokens(t *testing.T) {
	want := whole(t, from(file(t, "a.jsonl", asJSONLines("one", "two")))).Fingerprint()
	useShardsOf(t, 3)
	if got := whole(t, from(folder(t, map[string]string{"1.txt": "\ufeffone", "2.md.gz": gzipped("two")}))).Fingerprint(); got != want {
		t.Error("it depends on the files")
	}
	if got := whole(t, from(file(t, "a.jsonl", asJSONLines("one", "twa")))).Fingerprint(); got == want {
		t.Error("it missed a token")
	}
}

func BenchmarkShuffledRead(b *testing.B) {
	rows := must(OpenWhole(b.Context(), from(Opticks))).Rows(1024).Shuffled(1)
	tokens, docs := make([]int32, 1025), make([]int32, 1024)
	for i := int64(0); b.Loop(); i++ {
		rows.Read(i, tokens, docs)
	}
}
