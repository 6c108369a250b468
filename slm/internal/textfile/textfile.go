// Package textfile reads a whole text as people save it.
package textfile

import (
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read takes UTF-8, or UTF-16 with a byte-order mark, of at most limit bytes.
// Like training data, the result has no mark, and \n for every line end.
func Read(r io.Reader, limit int64) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return "", err
	} else if int64(len(data)) > limit {
		return "", fmt.Errorf("it is longer than %s; divide it", humanize.IBytes(uint64(limit)))
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	before, _, zero := strings.Cut(text, "\x00")
	switch line := 1 + strings.Count(before, "\n"); {
	case zero:
		return "", fmt.Errorf("line %d has a zero byte, so it is binary, or UTF-16 without a byte-order mark; save it as UTF-8", line)
	case err != nil: // the text stops where it went wrong
		return "", fmt.Errorf("line %d is not UTF-8; save it as UTF-8", line)
	}
	return text, nil
}
