package launcher

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	// maxHeldLine bounds memory: a longer line is passed on in pieces.
	maxHeldLine = 128 << 10
	tailBytes   = 8 << 10
	tailLines   = 10
)

// sink is a destination that several processes share.
type sink struct {
	writer io.Writer
	fail   func(error)

	mu     sync.Mutex
	open   *lineWriter // whose unfinished line was written last
	broken bool
	tagged []byte
}

// write first ends another writer's unfinished line, so that no line mixes two writers.
func (s *sink) write(from *lineWriter, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil && s.open != from {
		s.emit([]byte{'\n'})
	}
	if from.tag == "" {
		s.emit(data)
	} else {
		s.emitTagged(from.tag, data, s.open == from)
	}
	if s.open = nil; data[len(data)-1] != '\n' {
		s.open = from
	}
}

func (s *sink) emitTagged(tag string, data []byte, continues bool) {
	s.tagged = s.tagged[:0]
	for line := range bytes.Lines(data) {
		if !continues {
			s.tagged = append(s.tagged, tag...)
		}
		s.tagged, continues = append(s.tagged, line...), false
	}
	s.emit(s.tagged)
}

func (s *sink) emit(data []byte) {
	if s.broken {
		return
	}
	if _, err := s.writer.Write(data); err != nil {
		s.broken = true
		s.fail(err)
	}
}

// lineWriter passes one stream of one process to a sink in whole lines.
type lineWriter struct {
	sink      *sink
	tag       string
	alone     bool // nobody shares the sink, so nothing need be held
	held      []byte
	heldSince time.Time
}

func (w *lineWriter) write(data []byte) {
	end := bytes.LastIndexByte(data, '\n') + 1
	if w.alone {
		end = len(data)
	}
	if end > 0 && len(w.held) == 0 {
		w.sink.write(w, data[:end])
	} else if end > 0 {
		w.held = append(w.held, data[:end]...)
		w.flush()
	}
	if wholeCharacters(w.held) == 0 && end < len(data) {
		w.heldSince = time.Now()
	}
	if w.held = append(w.held, data[end:]...); len(w.held) > maxHeldLine {
		w.showUnfinished()
	}
}

func (w *lineWriter) flush() {
	if len(w.held) > 0 {
		w.sink.write(w, w.held)
	}
	w.held = nil
}

// showUnfinished keeps back the start of a character, since another writer's line may come next.
func (w *lineWriter) showUnfinished() {
	if end := wholeCharacters(w.held); end > 0 {
		w.sink.write(w, w.held[:end])
		w.held = bytes.Clone(w.held[end:])
	}
}

// wholeCharacters returns the length of text without a UTF-8 character that has only begun.
func wholeCharacters(text []byte) int {
	for at := len(text) - 1; at >= max(0, len(text)-utf8.UTFMax+1); at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRune(text[at:]) {
			return at
		}
	}
	return len(text)
}

// showBy returns when the held text is due, or the zero time if there is none to show.
func (w *lineWriter) showBy() time.Time {
	if wholeCharacters(w.held) == 0 {
		return time.Time{}
	}
	return w.heldSince.Add(partialLineDelay)
}

func (w *lineWriter) flushIfDue() {
	if !time.Now().Before(w.showBy()) {
		w.showUnfinished()
	}
}

// tail keeps the end of a stream. A nil tail keeps nothing.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) write(data []byte) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	data = data[max(0, len(data)-tailBytes):]
	kept := t.text[max(0, len(t.text)+len(data)-tailBytes):]
	t.text = append(append(t.text[:0], kept...), data...)
}

var goCrash, goStack = regexp.MustCompile(`^(panic|fatal error): `), regexp.MustCompile(`^goroutine \d+ `)

func (t *tail) lines() []string {
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var lines []string
	for line := range strings.Lines(strings.ToValidUTF8(string(t.text), "?")) {
		line = strings.TrimRight(line, " \t\r\n")
		// Of a progress bar, only the last state is worth showing.
		if line = line[strings.LastIndexByte(line, '\r')+1:]; line != "" {
			lines = append(lines, line)
		}
	}
	// Go prints the cause before the stack, where Python prints it after.
	if at := slices.IndexFunc(lines, goCrash.MatchString); at >= 0 && slices.ContainsFunc(lines[at:], goStack.MatchString) {
		return lines[at:min(len(lines), at+tailLines)]
	}
	return lines[max(0, len(lines)-tailLines):]
}
