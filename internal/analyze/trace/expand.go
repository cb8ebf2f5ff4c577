package trace

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
)

const (
	maxFileBytes = 16 << 30
	// Real traces shrink 10 to 30 times. The ratio is judged only past freeExpansion bytes.
	maxExpansion  = 200
	freeExpansion = 16 << 20
)

var (
	errTooLarge = fmt.Errorf("it is over the limit of %d GiB; record fewer steps", maxFileBytes>>30)
	errBomb     = fmt.Errorf("it expands more than %d times, which no trace does; if you trust it, gunzip it first", maxExpansion)
)

type countingReader struct {
	io.Reader
	count int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count += int64(n)
	return n, err
}

// boundedReader holds a file's content to the limits.
type boundedReader struct {
	stored, expanded *countingReader
}

func (r boundedReader) Read(p []byte) (int, error) {
	n, err := r.expanded.Read(p)
	switch {
	case r.expanded.count > maxFileBytes:
		return 0, errTooLarge
	case r.expanded.count > max(freeExpansion, maxExpansion*r.stored.count):
		return 0, errBomb
	}
	return n, explainGzip(err)
}

func explainGzip(err error) error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errTruncated
	}
	return fmt.Errorf("it is damaged: %w", err)
}

func startsWith(r *bufio.Reader, prefix string) bool {
	head, _ := r.Peek(len(prefix)) // an error comes again with the next read
	return bytes.Equal(head, []byte(prefix))
}

// expand returns a file's text as UTF-8. Its content, not its name, says whether it is gzipped.
func expand(file io.Reader) (io.Reader, error) {
	stored := &countingReader{Reader: file}
	content := bufio.NewReaderSize(stored, 32<<10)
	if startsWith(content, "\x1f\x8b") {
		inflated, err := gzip.NewReader(content)
		if err != nil {
			return nil, explainGzip(err)
		}
		content = bufio.NewReader(inflated)
	}
	var text io.Reader = content
	if startsWith(content, "\xef\xbb\xbf") || startsWith(content, "\xff\xfe") || startsWith(content, "\xfe\xff") {
		decoder := unicode.UTF8.NewDecoder()
		decoder.Transformer = unicode.BOMOverride(decoder.Transformer)
		text = decoder.Reader(content)
	}
	return boundedReader{stored, &countingReader{Reader: text}}, nil
}
