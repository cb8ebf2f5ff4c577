package trace

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
)

const (
	maxFileBytes = 16 << 30
	// Real traces compress 10 to 30 times. The ratio is checked only past the first uncheckedBytes.
	maxCompressionRatio = 200
	uncheckedBytes      = 16 << 20
)

const (
	gzipMagic  = "\x1f\x8b"
	bomUTF8    = "\xef\xbb\xbf"
	bomUTF16LE = "\xff\xfe"
	bomUTF16BE = "\xfe\xff"
)

var (
	errTooLarge = fmt.Errorf("it is over the limit of %d GiB; record fewer steps", maxFileBytes>>30)
	errGzipBomb = fmt.Errorf("it expands more than %d times, which no trace does; if you trust it, gunzip it first",
		maxCompressionRatio)
)

// decompress returns a file's text as UTF-8. Its content, not its name, says whether it is gzipped.
func decompress(file io.Reader) (io.Reader, error) {
	const bufferBytes = 32 << 10

	stored := &countingReader{Reader: file}
	content := bufio.NewReaderSize(stored, bufferBytes)

	if startsWith(content, gzipMagic) {
		inflated, err := gzip.NewReader(content)
		if err != nil {
			return nil, explainReadError(err)
		}

		content = bufio.NewReader(inflated)
	}

	var text io.Reader = content

	// Transcoding is slow, so a file without a byte order mark bypasses it.
	if startsWith(content, bomUTF8) || startsWith(content, bomUTF16LE) || startsWith(content, bomUTF16BE) {
		decoder := unicode.UTF8.NewDecoder()
		decoder.Transformer = unicode.BOMOverride(decoder.Transformer)
		text = decoder.Reader(content)
	}

	return boundedReader{stored: stored, expanded: &countingReader{Reader: text}}, nil
}

func startsWith(r *bufio.Reader, prefix string) bool {
	head, _ := r.Peek(len(prefix)) // the next read returns the error again

	return string(head) == prefix
}

type countingReader struct {
	io.Reader

	count int64
}

func (r *countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count += int64(n)

	return n, err
}

// boundedReader fails once a file's content passes the limit on its size or on its compression ratio.
type boundedReader struct {
	stored   *countingReader
	expanded *countingReader
}

func (r boundedReader) Read(p []byte) (int, error) {
	n, err := r.expanded.Read(p)

	switch {
	case r.expanded.count > maxFileBytes:
		return 0, errTooLarge
	case r.expanded.count > max(uncheckedBytes, maxCompressionRatio*r.stored.count):
		return 0, errGzipBomb
	default:
		return n, explainReadError(err)
	}
}

func explainReadError(err error) error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errTruncated
	default:
		return fmt.Errorf("it is damaged: %w", err)
	}
}
