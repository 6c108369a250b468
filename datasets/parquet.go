package datasets

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
)

// readParquet sends each value of the text column as a document. It holds one page at a time and reads no other column.
func (r *reader) readParquet(source io.ReaderAt, size int64) (err error) {
	if size == 0 {
		return errors.New("the Parquet file is empty: copy or download it again")
	}
	var file *parquet.File
	if err := guardParquet(func() (err error) {
		file, err = parquet.OpenFile(source, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(64<<10))
		return err
	}); err != nil {
		return err
	}
	column, err := textColumn(file, r.field())
	if err != nil {
		return err
	}
	values := columnReader{groups: file.RowGroups(), column: column.Index()}
	defer values.closeGroup()
	start, rows := r.position.Load(), file.NumRows()
	for !values.ended {
		if err := r.emit(func(b *batch) error {
			err := values.fill(b)
			r.position.Store(start + int64(float64(size)*float64(values.row)/float64(max(rows, 1))))
			return err
		}); err != nil {
			return err
		}
	}
	if values.row != rows {
		return damaged("Parquet", fmt.Errorf("%d rows where the file declares %d", values.row, rows))
	}
	return nil
}

// guardParquet reports both the library's errors and its panics, which some damaged files cause, as damage.
func guardParquet(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = damaged("Parquet", err)
		}
	}()
	return call()
}

func textColumn(file *parquet.File, field string) (*parquet.Column, error) {
	var names []string
	for _, column := range file.Root().Columns() {
		names = append(names, column.Name())
	}
	at := slices.Index(names, field)
	if at < 0 {
		at = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, field) })
	}
	if at < 0 {
		return nil, missingField("column", field, names)
	}
	column := file.Root().Columns()[at]
	if !column.Leaf() || column.Repeated() || column.Type().Kind() != parquet.ByteArray {
		return nil, fmt.Errorf("the column %q does not hold one string in each row: name another of %q with --field", field, names)
	}
	return column, nil
}

// columnReader reads the values of a column across its pages and row groups. The library's Column.Pages would keep every
// group's dictionary to the end, and with groups of 1,000 rows, those can hold all the text.
type columnReader struct {
	groups []parquet.RowGroup // not yet begun
	column int
	pages  parquet.Pages
	page   parquet.Page
	values parquet.ValueReader
	row    int64 // how many have been read
	ended  bool
}

// fill adds documents to b until it is full or the column ends.
func (c *columnReader) fill(b *batch) error {
	for len(b.text) < batchSize {
		var value [1]parquet.Value
		if err := guardParquet(func() error { return c.read(value[:]) }); err != nil {
			return fmt.Errorf("row %d: %w", c.row+1, err)
		}
		if c.ended {
			break
		}
		if c.row++; value[0].IsNull() {
			continue
		}
		switch text := value[0].ByteArray(); {
		case len(text) > MaxDocument:
			return fmt.Errorf("row %d: the text has %d bytes, and the limit is %d MiB: divide it", c.row, len(text), MaxDocument>>20)
		case !utf8.Valid(text):
			return fmt.Errorf("row %d: the value is not UTF-8 text: name the column with the text with --field", c.row)
		default:
			b.addDocument(append(b.text, text...))
		}
	}
	return nil
}

func (c *columnReader) read(value []parquet.Value) (err error) {
	for {
		if c.page != nil {
			n, err := c.values.ReadValues(value)
			if n == 1 {
				return nil
			}
			if !errors.Is(err, io.EOF) {
				return cmp.Or(err, io.ErrNoProgress)
			}
			parquet.Release(c.page)
		}
		if c.pages == nil {
			if c.ended = len(c.groups) == 0; c.ended {
				return nil
			}
			c.pages, c.groups = c.groups[0].ColumnChunks()[c.column].Pages(), c.groups[1:]
		}
		switch c.page, err = c.pages.ReadPage(); {
		case errors.Is(err, io.EOF): // too early an end shows in the count of rows
			c.closeGroup()
		case err != nil:
			return err
		default:
			c.values = c.page.Values()
		}
	}
}

func (c *columnReader) closeGroup() {
	if c.pages != nil {
		_ = c.pages.Close() // nothing was written
	}
	c.pages, c.page, c.values = nil, nil, nil
}
