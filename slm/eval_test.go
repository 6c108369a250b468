package slm

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

func fileWith(t *testing.T, name, contents string) string {
	path := filepath.Join(t.TempDir(), name)
	testkit.Check(t, os.WriteFile(path, []byte(contents), 0o666))
	return path
}

func sumOf(values []float32) (sum float64) {
	for _, value := range values {
		sum += float64(value)
	}
	return sum
}

func TestEvaluateWeighsEveryTokenOnce(t *testing.T) {
	t.Setenv("SLMLAB_CACHE", t.TempDir())
	first, second := strings.Repeat("rays of light ", 15), "Prisms réfract."
	data := datasets.Options{Sources: []string{fileWith(t, "a.jsonl", `{"text":"`+first+`"}`+"\n"+`{"text":"`+second+`"}`)}}
	for _, name := range []string{"neon213", "deltaslm-triangle"} {
		m := loadReference(name)
		tokens := slices.Concat(m.Tokenizer().Encode(first), []int32{256}, m.Tokenizer().Encode(second), []int32{256})
		var nats float64
		for from := 0; from < len(tokens)-1; from += 96 {
			nats -= sumOf(testkit.Must(m.ScoreTokens(t.Context(), tokens[from:min(from+97, len(tokens))], 0)).LogProbs)
		}
		got, count, bytes := testkit.Must(m.Evaluate(t.Context(), data)), float64(len(tokens)-1), float64(len(first+second)-1)
		wantClose(t, name, []float32{float32(got.Loss), float32(math.Log(got.Perplexity)), float32(got.BitsPerByte), float32(got.Tokens)},
			[]float32{float32(nats / count), float32(nats / count), float32(nats / math.Ln2 / bytes), float32(count)}, 1e-4)
	}
}

func TestOnlyDeltaSLMForgetsAtEndOfText(t *testing.T) {
	for name, forgets := range map[string]bool{"neon213": false, "deltaslm-triangle": true} {
		m := loadReference(name)
		alone := testkit.Must(m.ScoreTokens(t.Context(), []int32{5, 6, 7, 8}, 0)).LogProbs
		after := testkit.Must(m.ScoreTokens(t.Context(), []int32{1, 2, 256, 5, 6, 7, 8}, 0)).LogProbs[3:]
		if distance := testkit.Distance(after, alone); distance < 1e-5 != forgets {
			t.Errorf("%s: an earlier document moves the scores by %g", name, distance)
		}
	}
}

func TestAnswerScoresTheEndingsAlone(t *testing.T) {
	m := loadReference("neon213")
	q := Question{Context: "The sun", Endings: []string{"is", "rises in the east", "sets"}}
	long := Question{Context: strings.Repeat("long ", 40), Endings: []string{"a", "b"}}
	var sums, means []float64
	for _, ending := range q.Endings {
		logProbs := testkit.Must(m.Score(t.Context(), q.Context+" "+ending, 0)).LogProbs[len(q.Context)-1:]
		sums, means = append(sums, sumOf(logProbs)), append(means, sumOf(logProbs)/float64(len(logProbs)))
	}
	for q.Label = range q.Endings {
		a := testkit.Must(m.Answer(t.Context(), []Question{q}))
		if (a.Accuracy == 1) != (sums[q.Label] == slices.Max(sums)) || (a.AccuracyNorm == 1) != (means[q.Label] == slices.Max(means)) {
			t.Errorf("label %d gives %+v, with sums %v and means %v", q.Label, a, sums, means)
		}
	}
	both, cut := testkit.Must(m.Answer(t.Context(), []Question{q, long})), (long.Context + " b")[len(long.Context)+2-97:]
	if want := sumOf(testkit.Must(m.Score(t.Context(), cut, 0)).LogProbs[94:]); math.Abs(both.LogProbs[1][1]-want)+math.Abs(both.LogProbs[0][1]-sums[1]) > 1e-3 {
		t.Errorf("got %v, want %v and %v", both.LogProbs, sums[1], want)
	}
}

func TestReadQuestions(t *testing.T) {
	const start = `{"ind":4,"ctx":"A","endings":["b","c"],`
	got, err := ReadQuestions(fileWith(t, "q.jsonl", "\uFEFF"+start+`"label":1}`+"\r\n\r\n"+start+`"label":"0"}`))
	if want := []Question{{"A", []string{"b", "c"}, 1}, {"A", []string{"b", "c"}, 0}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for text, want := range map[string]string{
		"\n" + start + `"label":2}`: "line 2: the label is 2",
		start + `"label":""}`:       "test set",
		start + `"label":0.5}`:      "the label is 0.5",
		start:                       "one JSON object",
		`{"text":"a"}`:              `"ctx"`,
		"\n\ncaf\xe9":               "line 3 is not UTF-8",
		"":                          "no questions",
	} {
		if _, err := ReadQuestions(fileWith(t, "q.jsonl", text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got the error %v, want one with %q", text, err, want)
		}
	}
}
