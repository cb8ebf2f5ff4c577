package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	maxNesting       = 64
	maxValueBytes    = 16 << 20
	firstBufferBytes = 256 << 10
)

var (
	errTruncated = errors.New("it is truncated; copy it again, or let the profiler finish writing it")
	errNesting   = fmt.Errorf("it nests more than %d deep, which no trace does", maxNesting)
)

// scanner reads JSON from a stream without allocating. It stands in for a library because PyTorch's profiler
// writes what they refuse (inf as a bandwidth, raw control characters in names), and to bound a value's size.
//
// Its methods do nothing once err is set. They see only what is buffered, so each call is made within [scanner.whole].
type scanner struct {
	source   io.Reader
	buffer   []byte
	at       int
	consumed int64 // before the buffer
	drained  bool
	depth    int
	err      error
}

func newScanner(source io.Reader) *scanner {
	return &scanner{source: source, buffer: make([]byte, 0, firstBufferBytes)}
}

// whole calls read, again with more input each time that it runs off the end of the buffer.
func (s *scanner) whole(read func()) {
	for start := s.at; s.err == nil; start = 0 {
		if read(); s.err == nil || !errors.Is(s.err, errTruncated) || s.drained {
			return
		}
		s.err = s.refill(start)
	}
}

func (s *scanner) refill(keepFrom int) error {
	kept := s.buffer[keepFrom:]
	s.consumed, s.at = s.consumed+int64(keepFrom), 0
	if len(kept) >= maxValueBytes {
		return fmt.Errorf("the value at byte %d is over the limit of %d MiB for one event", s.consumed, maxValueBytes>>20)
	} else if len(kept) == cap(s.buffer) {
		s.buffer = make([]byte, 0, 4*len(kept))
	}
	s.buffer = append(s.buffer[:0], kept...)
	for len(s.buffer) < cap(s.buffer) && !s.drained {
		n, err := s.source.Read(s.buffer[len(s.buffer):cap(s.buffer)])
		s.buffer = s.buffer[:len(s.buffer)+n]
		if s.drained = errors.Is(err, io.EOF); err != nil && !s.drained {
			return err
		}
	}
	return nil
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *scanner) unexpected(wanted string) {
	if s.err == nil {
		found := s.buffer[s.at:min(s.at+16, len(s.buffer))]
		s.err = fmt.Errorf("it is not valid JSON: at byte %d there is %q where %s should be", s.consumed+int64(s.at), found, wanted)
	}
}

// peek returns the first byte of the next token, or 0 after an error.
func (s *scanner) peek() byte {
	if s.err != nil {
		return 0
	}
	for i, c := range s.buffer[s.at:] {
		if c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
			s.at += i
			return c
		}
	}
	s.err = errTruncated
	return 0
}

// take consumes the next token if it is c.
func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// more reports whether an array or object has another member, and consumes the comma or the closer.
func (s *scanner) more(first bool, closer byte) bool {
	if !first && s.peek() != closer && !s.take(',') {
		s.unexpected("a comma or " + string(closer))
	}
	return !s.take(closer) && s.err == nil
}

// quoted returns the inside of a string, still escaped. Like all that the scanner returns, it points into the buffer.
func (s *scanner) quoted() []byte {
	if !s.take('"') {
		s.unexpected("a string")
		return nil
	}
	for start := s.at; ; {
		length := bytes.IndexByte(s.buffer[s.at:], '"')
		if length < 0 {
			s.fail(errTruncated)
			return nil
		}
		end, backslashes := s.at+length, 0
		for s.buffer[end-1-backslashes] == '\\' {
			backslashes++
		}
		if s.at = end + 1; backslashes%2 == 0 {
			return s.buffer[start:end]
		}
	}
}

func (s *scanner) key() []byte {
	key := s.quoted()
	if !s.take(':') {
		s.unexpected("a colon")
	}
	return key
}

// bare returns a number, or a word such as true, null or inf.
func (s *scanner) bare() []byte {
	rest := s.buffer[s.at:]
	for i, c := range rest {
		if c-'0' < 10 || (c|0x20)-'a' < 26 || c == '.' || c == '-' || c == '+' {
			continue
		} else if i == 0 {
			s.unexpected("a value")
		}
		s.at += i
		return rest[:i]
	}
	s.fail(errTruncated)
	return nil
}

// value consumes any value. It returns the text of a string or a bare word, and nil for an array or object.
func (s *scanner) value() []byte {
	opener := s.peek()
	switch {
	case s.err != nil:
		return nil
	case opener == '"':
		return s.quoted()
	case opener != '{' && opener != '[':
		return s.bare()
	case s.depth == maxNesting:
		s.fail(errNesting)
		return nil
	}
	s.at++
	s.depth++
	for first := true; s.more(first, opener+2); first = false { // in ASCII each closer is two past its opener
		if opener == '{' {
			s.key()
		}
		s.value()
	}
	s.depth--
	return nil
}

// verbatim consumes any value, and returns it as written.
func (s *scanner) verbatim() []byte {
	s.peek()
	start := s.at
	s.value()
	return s.buffer[start:s.at]
}

// unescape returns the text of what quoted returned. Where the escapes are not JSON's, they stay as written.
func unescape(inside []byte) (text string) {
	if bytes.IndexByte(inside, '\\') < 0 || json.Unmarshal([]byte(`"`+string(inside)+`"`), &text) != nil {
		return string(bytes.ToValidUTF8(inside, []byte("\uFFFD")))
	}
	return text
}
