package slm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/slmlab/slmlab/slm/internal/decode"
)

// DefaultTokens is how many tokens are generated unless GenerateOptions says otherwise.
const DefaultTokens = 128

// GenerateOptions say how to continue a prompt. The zero value takes the
// likeliest token DefaultTokens times.
type GenerateOptions struct {
	// Tokens is the most new tokens; end-of-text stops sooner. 0 means DefaultTokens.
	Tokens int
	// Temperature divides the logits: 1 is the model's own distribution, and 0 takes the likeliest token.
	Temperature float64
	// TopK keeps only that many of the likeliest tokens; 0 keeps all.
	TopK int
	// TopP keeps the fewest likeliest tokens that make up that share; 0 and 1 keep all.
	TopP float64
	// RepetitionPenalty above 1 makes the tokens of the prompt and the text so far less likely; 0 and 1 do nothing.
	RepetitionPenalty float64
	// Seed decides the random choices. The same seed, 0 included, gives the same text.
	Seed uint64
}

// Check returns an error that names the first wrong option.
func (o GenerateOptions) Check() error {
	switch {
	case o.Tokens < 0:
		return fmt.Errorf("tokens is %d; it cannot be negative", o.Tokens)
	case !(o.Temperature >= 0) || math.IsInf(o.Temperature, 0):
		return fmt.Errorf("temperature is %g; it must be a finite number from 0, which takes the likeliest token", o.Temperature)
	case o.TopK < 0:
		return fmt.Errorf("top-k is %d; it must be at least 1, or 0 to keep all tokens", o.TopK)
	case !(o.TopP >= 0 && o.TopP <= 1):
		return fmt.Errorf("top-p is %g; it must be from 0 to 1, which keeps all tokens", o.TopP)
	case !(o.RepetitionPenalty >= 0) || math.IsInf(o.RepetitionPenalty, 0):
		return fmt.Errorf("the repetition penalty is %g; it must be a finite number above 0, and 1 does nothing", o.RepetitionPenalty)
	}
	return nil
}

func (o GenerateOptions) request() decode.Request {
	return decode.Request{
		Tokens:   cmp.Or(o.Tokens, DefaultTokens),
		Sampling: decode.Sampling{Penalty: o.RepetitionPenalty, Temperature: o.Temperature, TopK: o.TopK, TopP: o.TopP},
	}
}

// Piece is one generated token.
type Piece struct {
	// Text is the characters that this token completes. It is valid UTF-8, and is
	// empty while a character is spread over several tokens. End-of-text adds none.
	Text  string
	Token int32
	// LogProb is the natural logarithm of the token's probability under the model, before any option applies.
	LogProb float32
	// Prompt is the index of the prompt that this continues, in GenerateBatch.
	Prompt int
}

// Generate continues prompt, a token at a time, until options.Tokens or
// end-of-text, which is the last piece. An empty prompt starts a new document.
// An error is the last thing that it yields.
//
// The model sees the last Context tokens of the prompt. Whenever the text
// outgrows the context, it goes on from the last half.
func (m *Model) Generate(ctx context.Context, prompt string, options GenerateOptions) iter.Seq2[Piece, error] {
	return m.GenerateBatch(ctx, []string{prompt}, options)
}

// Complete returns the whole text that Generate adds to prompt.
func (m *Model) Complete(ctx context.Context, prompt string, options GenerateOptions) (string, error) {
	var text strings.Builder
	for piece, err := range m.Generate(ctx, prompt, options) {
		if err != nil {
			return text.String(), err
		}
		text.WriteString(piece.Text)
	}
	return text.String(), nil
}

// mostAtOnce bounds the memory of the caches. More prompts are run in turns.
const mostAtOnce = 16

// GenerateBatch is Generate for several prompts at once, which is faster than
// one after another. Their pieces come interleaved. Each has random choices of
// its own, so a repeated prompt gives several samples.
func (m *Model) GenerateBatch(ctx context.Context, prompts []string, options GenerateOptions) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		err := options.Check()
		for from := 0; from < len(prompts) && err == nil; from += mostAtOnce {
			err = m.generate(ctx, prompts[from:min(from+mostAtOnce, len(prompts))], from, options, yield)
		}
		if err != nil && !errors.Is(err, errEnough) {
			yield(Piece{}, err)
		}
	}
}

var errEnough = errors.New("the caller wants no more")

func (m *Model) generate(ctx context.Context, prompts []string, first int, o GenerateOptions, yield func(Piece, error) bool) error {
	e, err := m.engine(ctx)
	if err != nil {
		return err
	}
	request := o.request()
	if request.Uncached, err = m.needsWholePasses(ctx, e); err != nil {
		return err
	}
	for i, prompt := range prompts {
		tokens := m.promptTokens(prompt)
		if len(tokens) == 0 {
			return errors.New("this tokenizer has no token with which to start from nothing; give a prompt")
		}
		request.Prompts, request.Seeds = append(request.Prompts, tokens), append(request.Seeds, [2]uint64{o.Seed, uint64(first + i)})
	}

	pending, ended, open, made := make([][]byte, len(prompts)), make([]bool, len(prompts)), len(prompts), 0
	for step, err := range e.Generate(ctx, request) {
		if err != nil {
			return err
		}
		made++
		for i, token := range step.Tokens {
			if ended[i] {
				continue
			}
			if ended[i] = token == e.EndOfText; ended[i] {
				open--
			} else {
				pending[i] = m.stored.Tokenizer.AppendDecoded(pending[i], step.Tokens[i:i+1])
			}
			piece := Piece{Token: token, LogProb: step.LogProbs[i], Prompt: first + i}
			if piece.Text, pending[i] = wholeCharacters(pending[i], ended[i] || made == request.Tokens); !yield(piece, nil) {
				return errEnough
			}
		}
		if open == 0 {
			break
		}
	}
	return nil
}

// promptTokens stands in for an empty prompt with what comes before a document.
func (m *Model) promptTokens(prompt string) []int32 {
	if end, ok := m.stored.Tokenizer.EndOfText(); ok && prompt == "" {
		return []int32{end}
	}
	return m.stored.Tokenizer.Encode(cmp.Or(prompt, "\n"))
}

// wholeCharacters splits off the start of a character at the end of text, unless
// nothing will follow. Bytes that are part of no character become U+FFFD.
func wholeCharacters(text []byte, last bool) (whole string, rest []byte) {
	var characters []rune
	for len(text) > 0 && (last || utf8.FullRune(text)) {
		character, size := utf8.DecodeRune(text)
		characters, text = append(characters, character), text[size:]
	}
	return string(characters), text
}
