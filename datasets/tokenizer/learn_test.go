package tokenizer

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/datasets/opticks"
)

func learn(text string, size int) *Tokenizer {
	var learner Learner
	learner.Add([]byte(text))
	return must(learner.Learn(context.Background(), size))
}

func TestLearnsHuggingFacesMerges(t *testing.T) {
	got := learn(opticks.Text, 600)
	if end, _ := got.EndOfText(); !slices.Equal(got.merges, small().merges) || got.Size() != 600 || end != 599 {
		t.Errorf("%d tokens, end-of-text %d, merges %v", got.Size(), end, got.merges)
	}
}

func TestLearnsFromOverlappingPairs(t *testing.T) {
	if got, want := learn("aaaaaaa abab", 261).tokens[256:260], []string{"aa", "ab", "aaaa", " ab"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLearningRefusesImpossibleSizes(t *testing.T) {
	var learner Learner
	learner.Add([]byte("abc"))
	for size, want := range map[int]string{256: "from 257", MaxSize + 1: "from 257", 300: "only 259 tokens"} {
		if _, err := learner.Learn(t.Context(), size); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("size %d: got %v, want %q", size, err, want)
		}
	}
}

func TestRarestPiecesAreForgottenFirst(t *testing.T) {
	var learner Learner
	learner.Add([]byte(" one two two ten ten ten"))
	if learner.forgetRarest(1); len(learner.counts) != 1 || learner.counts[" ten"] == nil {
		t.Errorf("kept %v", learner.counts)
	}
}
