package datasets

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/slmlab/slmlab/datasets/internal/hub"
	"github.com/slmlab/slmlab/datasets/opticks"
)

// batchSize is about how many bytes of text a batch holds: few enough to stay in a core's cache with their tokens.
const batchSize = 256 << 10

// batch is a run of one input, on its way from the reader through a worker to the writer.
type batch struct {
	name     string // of the input
	position int64  // bytes of all inputs read so far

	lines     []byte // JSON Lines, which the worker turns into text and passages
	firstLine int

	text     []byte
	ids      []int32 // from a token file, instead of text
	passages []passage

	tokens []byte // as they are stored
	err    error
	ready  chan struct{} // takes a signal when the worker has finished
}

// passage is a document or a part of one.
type passage struct {
	end    int    // in the batch's text or ids
	last   bool   // of its document
	hash   uint64 // of the document's text up to here
	tokens int    // how many it came to
}

// reader cuts inputs into batches.
type reader struct {
	Options
	next func() (*batch, error) // an empty batch
	send func(*batch)
	// drain waits until all batches are written.
	drain func() error

	// The inputs share these, since they may be millions of small files.
	buffer *bufio.Reader
	zstd   *zstd.Decoder

	name     string
	position atomic.Int64 // zstd reads ahead on a goroutine of its own
}

func (r *reader) field() string { return cmp.Or(r.Field, "text") }

// emit sends the batch that fill makes, even when fill then fails: a limit may end the run before the failure.
func (r *reader) emit(fill func(*batch) error) error {
	b, err := r.next()
	if err != nil {
		return err
	}
	err = fill(b)
	b.name, b.position = r.name, r.position.Load()
	huge := len(b.lines)+len(b.text) > 16*batchSize
	if r.send(b); huge && err == nil { // many such at once would take gigabytes
		return r.drain()
	}
	return err
}

// readAll sends the inputs in order.
func (r *reader) readAll(ctx context.Context, inputs []input) (err error) {
	// The decoder's own goroutines cost more work than they spread, until cores are plenty.
	concurrency := min(max(runtime.GOMAXPROCS(0)/3, 1), 4)
	if r.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(concurrency), zstd.WithDecoderLowmem(false)); err != nil {
		return err
	}
	defer r.zstd.Close()
	r.buffer = bufio.NewReaderSize(nil, 64<<10)
	for i := 0; i < len(inputs) && err == nil; i++ {
		err = r.read(ctx, inputs[i])
	}
	return err
}

// read sends all of in. Its errors name the input.
func (r *reader) read(ctx context.Context, in input) (err error) {
	path := in.name
	if in.origin == onHub {
		if path, err = r.download(ctx, in); err != nil {
			return err
		}
	}
	r.name = in.label()
	switch {
	case in.origin == builtIn:
		err = r.readStream(strings.NewReader(opticks.Text), in.format)
	case in.name == stdinName:
		err = r.readStream(cmp.Or[io.Reader](r.Stdin, os.Stdin), in.format)
	default:
		var file *os.File
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
		if in.format == parquetFile {
			err = r.readParquet(file, in.size)
		} else {
			err = r.readStream(file, in.format)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	return nil
}

func (r *reader) download(ctx context.Context, in input) (string, error) {
	client, err := hub.New()
	if err = cmp.Or(err, r.drain()); err != nil { // a limit may be about to make the file needless
		return "", err
	}
	return client.Download(ctx, in.remote, reporter(r.Progress, "downloading "+in.remote.Path))
}

func (r *reader) readStream(raw io.Reader, f format) error {
	buffered := r.buffer
	buffered.Reset(countingReader{raw, &r.position})
	if f == tokenFile && strings.HasSuffix(strings.ToLower(r.name), ".bin") {
		return r.readTokens(buffered) // any bytes may start it, so only its name can say that it is compressed
	}
	content, err := r.decompress(buffered)
	if err != nil {
		return err
	}
	if f == tokenFile {
		return r.readTokens(bufio.NewReader(content))
	}
	text := bufio.NewReader(decodeText(content))
	if f == unknownFormat {
		start, err := text.Peek(text.Size())
		if err != nil && err != io.EOF {
			return err
		}
		if startsLikeJSON(start) {
			f = jsonLines
		}
	}
	if f == jsonLines {
		return r.readJSONLines(text)
	}
	return r.readText(text)
}

// decompress undoes gzip or zstd, going by the first bytes.
func (r *reader) decompress(raw *bufio.Reader) (io.Reader, error) {
	magic, err := raw.Peek(4)
	switch {
	case err != nil && err != io.EOF:
		return nil, err
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		decoder, err := gzip.NewReader(raw)
		if err != nil {
			return nil, damaged("gzip", err)
		}
		return decompressor{decoder, "gzip"}, nil
	case string(magic) == "\x28\xb5\x2f\xfd" || string(magic) == "\x50\x2a\x4d\x18": // a frame, or pzstd's index of one
		return decompressor{r.zstd, "zstd"}, r.zstd.Reset(raw)
	}
	return raw, nil
}

// decompressor names the compression in its errors.
type decompressor struct {
	io.Reader
	kind string
}

func (d decompressor) Read(p []byte) (int, error) {
	n, err := d.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(d.kind, err)
	}
	return n, err
}

func damaged(kind string, cause error) error {
	return fmt.Errorf("the %s data is cut short or damaged (%w): copy or download the file again", kind, cause)
}

// fill reads until buffer is full. Unlike io.ReadFull, it keeps the end of r apart from r's own io.ErrUnexpectedEOF.
func fill(r io.Reader, buffer []byte) (n int, ended bool, _ error) {
	for n < len(buffer) {
		more, err := r.Read(buffer[n:])
		if n += more; err == io.EOF {
			return n, true, nil
		} else if err != nil {
			return n, false, err
		}
	}
	return n, false, nil
}

type countingReader struct {
	io.Reader
	count *atomic.Int64
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.count.Add(int64(n))
	return n, err
}
