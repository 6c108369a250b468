package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm/atomicfile"
	"github.com/slmlab/slmlab/slm/internal/device"
)

// mostShown bounds both the bytes that tokenize takes from standard input and the tokens that it prints.
const mostShown = datasets.MaxDocument

type tokenizeCommand struct {
	Paths []string `arg:"" optional:"" name:"path" sep:"none" help:"Data, read as train reads it. Default: the text on standard input, with nothing added."`
	sourceFlags
	Pieces bool   `xor:"mode" help:"Show each token's text beside its id."`
	Decode bool   `xor:"mode" help:"Turn the ids on standard input back into text."`
	Learn  *int   `xor:"mode" placeholder:"SIZE" help:"Learn a vocabulary of this many tokens from the data. --max-tokens then counts bytes."`
	Out    string `placeholder:"FILE" help:"Where --learn saves its tokenizer.json."`
}

func (c tokenizeCommand) Run(e *env) error {
	if (c.Learn != nil) != (c.Out != "") {
		return errors.New("--learn SIZE and --out FILE go together; to save tokens, use slm prepare")
	}
	if c.Learn != nil {
		return c.learn(e)
	}
	t, err := tokenizer.Load(e.ctx, c.Tokenizer)
	if err != nil {
		return err
	}
	if c.Decode {
		return c.decode(e, t)
	}
	ids, err := c.encode(e, t)
	if err != nil {
		return err
	}
	result := struct {
		Tokens []int32 `json:"tokens"`
	}{ids}
	if e.JSON {
		return e.print(result, "")
	}
	var text []byte
	for _, id := range ids {
		if text = strconv.AppendInt(text, int64(id), 10); c.Pieces {
			text = fmt.Appendf(text, "\t%q\n", t.Decode([]int32{id}))
		} else {
			text = append(text, ' ')
		}
	}
	return e.print(result, "%s\n", text[:max(len(text)-1, 0)])
}

func (c tokenizeCommand) encode(e *env, t *tokenizer.Tokenizer) ([]int32, error) {
	if len(c.Paths) == 0 {
		text, err := readVerbatim(e)
		return t.Encode(text), err
	}
	options := c.sources(e, c.Paths)
	if options.Tokenizer = t; options.MaxTokens == 0 || options.MaxTokens > mostShown {
		options.MaxTokens = mostShown + 1
	}
	stream, err := datasets.OpenWhole(e.ctx, options)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	if stream.Len() > mostShown {
		return nil, fmt.Errorf("more than %d tokens to print; lower --max-tokens, or use slm prepare", mostShown)
	}
	ids := make([]int32, stream.Len())
	stream.Read(0, ids)
	return ids, nil
}

func (c tokenizeCommand) decode(e *env, t *tokenizer.Tokenizer) error {
	if len(c.Paths) > 0 {
		return errors.New("--decode reads its ids from standard input; give no path")
	}
	list, err := readVerbatim(e)
	if err != nil {
		return err
	}
	var ids []int32
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune(" \t\r\n,[]", r) }) {
		id, err := strconv.Atoi(word)
		if err != nil || id < 0 || id >= t.Size() {
			return fmt.Errorf("%.20q is not an id: this tokenizer's run from 0 to %d", word, t.Size()-1)
		}
		ids = append(ids, int32(id))
	}
	text := t.Decode(ids)
	return e.print(map[string]string{"text": text}, "%s", text)
}

// readVerbatim differs from readText in keeping line ends and any bytes as they are, since their ids are what is asked for.
func readVerbatim(e *env) (string, error) {
	if isTerminal(e.stdin) {
		e.progress.Note("Reading standard input. Ctrl-D ends it.")
	}
	var data []byte
	if err := device.Await(e.ctx, func() (err error) {
		data, err = io.ReadAll(io.LimitReader(transform.NewReader(e.stdin, unicode.BOMOverride(transform.Nop)), mostShown+1))
		return err
	}); err != nil {
		return "", err
	}
	if len(data) > mostShown {
		return "", fmt.Errorf("standard input is longer than %d MiB; use slm prepare", mostShown>>20)
	}
	return string(data), nil
}

func (c tokenizeCommand) learn(e *env) error {
	out, paths := c.Out, c.Paths
	if info, err := os.Stat(out); strings.HasSuffix(filepath.ToSlash(out), "/") || (err == nil && info.IsDir()) {
		out = filepath.Join(out, "tokenizer.json")
	}
	// A model or a prepared folder is useless once its tokenizer is replaced.
	if _, err := os.Stat(out); err == nil {
		return fmt.Errorf("%s exists; remove it, or choose another --out", out)
	}
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	t, err := datasets.LearnTokenizer(e.ctx, c.sources(e, paths), *c.Learn)
	if err != nil {
		return err
	}
	if err := atomicfile.Write(filepath.Dir(out), atomicfile.Bytes(filepath.Base(out), t.JSON())); err != nil {
		return err
	}
	return e.print(map[string]any{"size": t.Size(), "out": out}, "a vocabulary of %d tokens is in %s\n", t.Size(), out)
}
