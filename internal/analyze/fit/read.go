package fit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gorun/gorun/units"
)

const maxFileBytes = 64 << 20

// read returns the tables of a file, of which there is at least one.
func (f *Fit) read(file io.Reader) ([]*table, error) {
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathError.Err
	} else if err != nil {
		return nil, err
	} else if len(text) > maxFileBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB; cut out the table, or run without NCCL_DEBUG", maxFileBytes>>20)
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return nil, err
	}
	// A result pasted from Markdown keeps its fence.
	switch content := bytes.TrimSpace(bytes.TrimPrefix(bytes.Trim(text, "` \t\r\n"), []byte("json"))); {
	case len(content) == 0:
		return nil, errors.New("it is empty")
	case content[0] == '{':
		return readResult(content)
	case bytes.HasPrefix(content, []byte("\x1f\x8b")):
		return nil, errors.New("it is gzipped; give it as `zcat FILE | gorun fit -`")
	}
	log := newLogReader()
	switch log.read(string(text)); {
	case len(log.tables) == 0 && len(log.unreadable) > 0:
		return nil, fmt.Errorf("no row has a time, an algbw and a busbw that agree with its size; the first is on line %d", log.unreadable[0])
	case len(log.tables) == 0:
		return nil, errors.New("it has no row of size, count, type and times; give the output of nccl-tests or of `gorun collectives`")
	case len(log.unreadable) > 0:
		f.warn("left out %s cut short or garbled, the first on line %d", units.Count(len(log.unreadable), "row"), log.unreadable[0])
	}
	return log.tables, nil
}
