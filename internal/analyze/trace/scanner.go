package trace

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	maxNesting         = 64
	maxValueBytes      = 16 << 20
	initialBufferBytes = 256 << 10
)

var (
	errTruncated = errors.New("it is truncated; copy it again, or let the profiler finish writing it")
	errNesting   = fmt.Errorf("it nests more than %d deep, which no trace does", maxNesting)
	errSyntax    = errors.New("it is not valid JSON")
)

// scanner reads JSON from a stream without allocating. It replaces a library because PyTorch's profiler writes
// what libraries refuse (inf as a bandwidth, control characters and quotes in names), and to bound a value's size.
//
// Its methods see only what is buffered, so call them inside [scanner.buffered]. They do nothing once err is set.
// The slices that they return point into the buffer, and are valid until the next call of buffered.
type scanner struct {
	source io.Reader
	atEOF  bool // the buffer holds the last of the source

	buffer    []byte
	at        int   // the next byte of the buffer
	mark      int   // where the current call of buffered started
	discarded int64 // the bytes before the buffer

	depth int
	err   error

	// repairing is set while text that is not valid JSON is read again; see repair.go.
	repairing bool
	repairs   repairs
	patterns  *repairPatterns
}

func newScanner(source io.Reader) *scanner {
	return &scanner{source: source, buffer: make([]byte, 0, initialBufferBytes)}
}

// buffered calls read. Each time that read runs off the end of the buffer, it starts again with more input.
func (s *scanner) buffered(read func()) {
	s.mark = s.at

	for s.err == nil {
		read()

		if s.err == nil || s.atEOF || !errors.Is(s.err, errTruncated) {
			return
		}

		s.err = s.refill()
	}
}

// refill discards what is before the mark, reads more, and returns to the mark.
func (s *scanner) refill() error {
	const growth = 4

	kept := s.buffer[s.mark:]
	s.discarded += int64(s.mark)
	s.mark = 0
	s.at = 0

	if len(kept) >= maxValueBytes {
		return fmt.Errorf("the value at byte %d is over the limit of %d MiB for one event",
			s.discarded, maxValueBytes>>20)
	}

	if len(kept) == cap(s.buffer) {
		s.buffer = make([]byte, 0, growth*len(kept))
	}

	s.buffer = append(s.buffer[:0], kept...)

	for len(s.buffer) < cap(s.buffer) && !s.atEOF {
		n, err := s.source.Read(s.buffer[len(s.buffer):cap(s.buffer)])
		s.buffer = s.buffer[:len(s.buffer)+n]
		s.atEOF = errors.Is(err, io.EOF)

		if err != nil && !s.atEOF {
			return err
		}
	}

	return nil
}

// offset returns the position of the next byte in the whole text.
func (s *scanner) offset() int64 {
	return s.discarded + int64(s.at)
}

// ranOut reports whether the scanner stopped because the source has ended.
func (s *scanner) ranOut() bool {
	return s.atEOF && errors.Is(s.err, errTruncated)
}

// fail records an error, unless there is one already.
func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// failExpecting records that the next token is not the wanted one.
func (s *scanner) failExpecting(wanted string) {
	const shownBytes = 16

	if s.err == nil {
		found := s.buffer[s.at:min(s.at+shownBytes, len(s.buffer))]
		s.err = fmt.Errorf("%w: at byte %d there is %q where %s should be", errSyntax, s.offset(), found, wanted)
	}
}

// peek skips white space, and returns the first byte of the next token, or 0 after an error.
func (s *scanner) peek() byte {
	if s.err != nil {
		return 0
	}

	for i, c := range s.buffer[s.at:] {
		if !isSpace(c) {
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

// more reports whether an array or an object has another member. It consumes the comma or the closing bracket.
func (s *scanner) more(isFirst bool, closer byte) bool {
	if !isFirst && s.peek() != closer && !s.take(',') {
		s.failExpecting("a comma or " + string(closer))
	}

	return !s.take(closer) && s.err == nil
}

// quoted consumes a string, and returns its content, still escaped.
func (s *scanner) quoted() []byte {
	if !s.take('"') {
		s.failExpecting("a string")

		return nil
	}

	start := s.at

	for {
		length := bytes.IndexByte(s.buffer[s.at:], '"')
		if length < 0 {
			s.fail(errTruncated)

			return nil
		}

		end := s.at + length
		s.at = end + 1

		// The opening quote stops this loop.
		backslashes := 0
		for s.buffer[end-1-backslashes] == '\\' {
			backslashes++
		}

		if backslashes%2 == 0 {
			return s.buffer[start:end]
		}
	}
}

// key consumes the name of an object's member, and the colon.
func (s *scanner) key() []byte {
	key := s.quoted()

	if !s.take(':') {
		s.failExpecting("a colon")
	}

	return key
}

// literal consumes a number, or a word such as true, null or inf.
func (s *scanner) literal() []byte {
	rest := s.buffer[s.at:]

	for i, c := range rest {
		if isDigit(c) || isLetter(c) || c == '.' || c == '-' || c == '+' {
			continue
		}

		if i == 0 {
			s.failExpecting("a value")
		}

		s.at += i

		return rest[:i]
	}

	s.fail(errTruncated)

	return nil
}

// value consumes any value. It returns the text of a string or a literal, and nil for an array or an object.
func (s *scanner) value() []byte {
	switch first := s.peek(); {
	case s.err != nil:
		return nil
	case first == '"' && s.repairing:
		return s.quotedWithStrayQuotes()
	case first == '"':
		return s.quoted()
	case first == '{':
		s.skipMembers('}')

		return nil
	case first == '[':
		s.skipMembers(']')

		return nil
	default:
		return s.literal()
	}
}

// skipMembers consumes the array or the object that starts at the next byte.
func (s *scanner) skipMembers(closer byte) {
	if s.depth == maxNesting {
		s.fail(errNesting)

		return
	}

	s.at++
	s.depth++

	for isFirst := true; s.more(isFirst, closer); isFirst = false {
		if closer == '}' {
			s.key()
		}

		s.value()
	}

	s.depth--
}

// rawValue consumes any value, and returns it as written.
func (s *scanner) rawValue() []byte {
	s.peek()
	start := s.at
	s.value()

	return s.buffer[start:s.at]
}

// unescape returns the text of a string's content. Escapes that are not JSON's stay as written.
func unescape(content []byte) string {
	if bytes.IndexByte(content, '\\') >= 0 {
		var text string
		if err := json.Unmarshal([]byte(`"`+string(content)+`"`), &text); err == nil {
			return text
		}
	}

	return string(bytes.ToValidUTF8(content, []byte("\uFFFD")))
}

func isSpace(c byte) bool {
	return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t')
}

func isDigit(c byte) bool {
	return c >= '0' && c <= '9'
}

func isLetter(c byte) bool {
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')
}
