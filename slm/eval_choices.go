package slm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/slmlab/slmlab/slm/internal/decode"
	"github.com/slmlab/slmlab/slm/internal/textfile"
)

// Question is the start of a text with several endings, of which one is right.
type Question struct {
	Context string
	Endings []string // each follows Context after a space
	Label   int      // the index of the right ending
}

func (q Question) check() error {
	switch {
	case len(q.Endings) < 2:
		return fmt.Errorf("there are %d endings; a question needs at least 2", len(q.Endings))
	case q.Label < 0 || q.Label >= len(q.Endings):
		return fmt.Errorf("the label is %d; with %d endings it must be from 0 to %d", q.Label, len(q.Endings), len(q.Endings)-1)
	}
	return nil
}

// ReadQuestions reads a file in HellaSwag's format: on each line a JSON object
// with "ctx", "endings" and "label". Other keys are ignored.
func ReadQuestions(path string) (questions []Question, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := textfile.Read(file, 256<<20)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i, line := range strings.Split(text, "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		q, err := parseQuestion(line)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", path, i+1, err)
		}
		questions = append(questions, q)
	}
	if len(questions) == 0 {
		return nil, fmt.Errorf("%s has no questions", path)
	}
	return questions, nil
}

func parseQuestion(line string) (Question, error) {
	var fields struct {
		Ctx     *string
		Endings []*string
		Label   any // a number in HellaSwag's own files, and a string in Hugging Face's copy
	}
	const format = `each line must be one JSON object, with the text "ctx", the list of texts "endings" and the number "label"`
	if err := json.Unmarshal([]byte(line), &fields); err != nil {
		return Question{}, fmt.Errorf("%w; %s", err, format)
	} else if fields.Ctx == nil || slices.Contains(fields.Endings, nil) {
		return Question{}, errors.New("a text is missing; " + format)
	}
	if fields.Label == nil || fields.Label == "" {
		return Question{}, errors.New(`there is no "label", as in HellaSwag's test set; use its validation set`)
	}
	label, err := strconv.Atoi(strings.TrimSpace(fmt.Sprint(fields.Label)))
	if err != nil {
		return Question{}, fmt.Errorf("the label is %v; it must be the index of the right ending, from 0", fields.Label)
	}
	q := Question{Context: *fields.Ctx, Label: label}
	for _, ending := range fields.Endings {
		q.Endings = append(q.Endings, *ending)
	}
	return q, q.check()
}

// Answers say how a model did at multiple choice.
type Answers struct {
	Questions int `json:"questions"`
	// Accuracy is the share of right answers when the likeliest ending is chosen.
	Accuracy float64 `json:"accuracy"`
	// AccuracyNorm is the same for the ending that is likeliest by the mean over its tokens.
	AccuracyNorm float64 `json:"accuracy_norm"`
	Chance       float64 `json:"chance"`
	// LogProbs has the natural logarithm of the probability of each ending of each question.
	LogProbs [][]float64 `json:"-"`
}

// Answer scores every ending of every question. Where a question outgrows the context, its start is left out.
func (m *Model) Answer(ctx context.Context, questions []Question) (Answers, error) {
	type candidate struct {
		question, index int
		tokens          []int32
		scored          int // how many of the last tokens are the ending's
	}
	if len(questions) == 0 {
		return Answers{}, errors.New("there are no questions")
	}
	var candidates []candidate
	a, means := Answers{Questions: len(questions)}, [][]float64{}
	for i, q := range questions {
		if err := q.check(); err != nil {
			return Answers{}, fmt.Errorf("question %d: %w", i+1, err)
		}
		start := m.promptTokens(q.Context)
		for j, text := range q.Endings {
			ending := m.stored.Tokenizer.Encode(" " + text)
			tokens := slices.Concat(start, ending)
			if len(ending) == 0 || len(tokens) < 2 {
				return Answers{}, fmt.Errorf("question %d: this tokenizer has no tokens for ending %d", i+1, j)
			}
			tokens = tokens[max(0, len(tokens)-m.stored.Config.Dimensions().Context-1):]
			candidates = append(candidates, candidate{i, j, tokens, min(len(ending), len(tokens)-1)})
		}
		a.LogProbs, means = append(a.LogProbs, make([]float64, len(q.Endings))), append(means, make([]float64, len(q.Endings)))
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(len(b.tokens), len(a.tokens)) })
	err := m.scoreRows(ctx, "answering", len(candidates), func(i int) []int32 { return candidates[i].tokens }, 0, func(i int, scores decode.Scores) {
		c, sum := candidates[i], 0.0
		for _, logProb := range scores.LogProbs[len(scores.LogProbs)-c.scored:] {
			sum += float64(logProb)
		}
		a.LogProbs[c.question][c.index], means[c.question][c.index] = sum, sum/float64(c.scored)
	})
	if err != nil {
		return Answers{}, err
	}
	for i, q := range questions {
		a.Accuracy += credit(a.LogProbs[i], q.Label)
		a.AccuracyNorm += credit(means[i], q.Label)
		a.Chance += 1 / float64(len(q.Endings))
	}
	count := float64(len(questions))
	a.Accuracy, a.AccuracyNorm, a.Chance = a.Accuracy/count, a.AccuracyNorm/count, a.Chance/count
	return a, nil
}

// credit is 1 if the first of the highest scores is at label, and else 0.
func credit(scores []float64, label int) float64 {
	if slices.Index(scores, slices.Max(scores)) == label {
		return 1
	}
	return 0
}
