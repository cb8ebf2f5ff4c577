package trace

import (
	"bytes"
	"errors"
	"regexp"
)

// PyTorch's profiler does not escape quotes in the strings that users give it: the names of annotations and of
// threads, and metadata. It writes, for example,
//
//	"name": "load "train" split",
//
// So an event that is not valid JSON is read a second time. Then a string ends, not at its first quote, but at the
// first that is followed by what the profiler writes after a string.

// maxRepairedBytes bounds the search for the end of a string.
const maxRepairedBytes = 64 << 10

// repairs counts the events and headers that had to be read a second time.
type repairs struct {
	count       int
	firstOffset int64
}

// repairPatterns match from a string's closing quote. They are compiled for the first file that needs them.
type repairPatterns struct {
	// afterName is the member that always follows an event's name. It lets the name itself look like JSON.
	afterName *regexp.Regexp
	// afterString is another member, or the end of an array or an object.
	afterString *regexp.Regexp
}

func newRepairPatterns() *repairPatterns {
	return &repairPatterns{
		afterName:   regexp.MustCompile(`"\s*,\s*"pid"\s*:`),
		afterString: regexp.MustCompile(`"\s*(?:,\s*"[^"\n]*"\s*[:,\]]|[}\]]\s*(?:[,}\]]|$))`),
	}
}

// bufferedWithRepair is [scanner.buffered], but after a syntax error it tries again, allowing stray quotes.
// If that fails too, the first error stands.
func (s *scanner) bufferedWithRepair(read func()) {
	if s.err != nil {
		return
	}

	s.buffered(read)

	if s.err == nil || !errors.Is(s.err, errSyntax) {
		return
	}

	syntaxErr := s.err
	errorOffset := s.offset()

	if s.patterns == nil {
		s.patterns = newRepairPatterns()
	}

	s.err = nil
	s.at = s.mark

	s.repairing = true
	s.buffered(read)
	s.repairing = false

	if errors.Is(s.err, errSyntax) || s.ranOut() {
		s.err = syntaxErr

		return
	}

	if s.repairs.count == 0 {
		s.repairs.firstOffset = errorOffset
	}

	s.repairs.count++
}

// nameValue consumes the value of an event's "name".
func (s *scanner) nameValue() []byte {
	if s.repairing && s.peek() == '"' {
		if name, found := s.quotedUntil(s.patterns.afterName); found {
			return name
		}
	}

	return s.value()
}

// quotedWithStrayQuotes consumes a string whose quotes may not be escaped.
func (s *scanner) quotedWithStrayQuotes() []byte {
	start := s.at

	content := s.quoted()
	if next := s.peek(); s.err != nil || next == ',' || next == '}' || next == ']' {
		return content
	}

	s.at = start

	content, found := s.quotedUntil(s.patterns.afterString)
	if !found {
		s.failExpecting("a string that ends")
	}

	return content
}

// quotedUntil consumes the string at the next byte, up to the first match of the pattern.
// It consumes nothing, and returns false, if the string would take in another line or another event.
func (s *scanner) quotedUntil(end *regexp.Regexp) ([]byte, bool) {
	rest := s.buffer[s.at+1:]
	if len(rest) < maxRepairedBytes && !s.atEOF {
		s.fail(errTruncated) // which has the buffer refilled

		return nil, false
	}

	match := end.FindIndex(rest[:min(len(rest), maxRepairedBytes)])
	if match == nil {
		return nil, false
	}

	content := rest[:match[0]]
	if bytes.Contains(content, []byte("\n")) || bytes.Contains(content, []byte(`"ts":`)) {
		return nil, false
	}

	s.at += len(content) + len(`""`)

	return content, true
}
