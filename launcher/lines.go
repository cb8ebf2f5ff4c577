package launcher

import (
	"bytes"
	"cmp"
	"io"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	// maxBufferedLine bounds memory: a longer line is written in pieces.
	maxBufferedLine = 128 << 10
	// partialLineDelay is how long the start of a line waits for its end. After that it is taken
	// for a prompt or a progress bar, and shown.
	partialLineDelay = 200 * time.Millisecond
)

// console is a destination that the streams of several processes share.
type console struct {
	writer io.Writer // an [OutputQueue], which reports its own errors

	mu         sync.Mutex
	unfinished *lineWriter // the writer whose line has no newline yet, if any
	needsTag   bool        // the unfinished line ends in a carriage return, so its tag is about to be overwritten
	tagged     []byte      // a buffer that is reused for adding tags
}

// write writes data, which must not be empty. It first ends another writer's unfinished line, so
// that no line mixes two writers.
func (c *console) write(from *lineWriter, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()

	continuesLine := c.unfinished == from
	if c.unfinished != nil && !continuesLine {
		_, _ = c.writer.Write([]byte{'\n'})
	}

	c.unfinished = nil
	if data[len(data)-1] != '\n' {
		c.unfinished = from
	}

	if from.tag != "" {
		data = c.addTags(from.tag, data, continuesLine)
	}

	_, _ = c.writer.Write(data)
}

// addTags puts the tag before each line that begins in data, and again after a carriage return, with which
// a progress bar draws over its line. The result is valid until the next call.
func (c *console) addTags(tag string, data []byte, continuesLine bool) []byte {
	c.tagged = c.tagged[:0]

	// One search of the whole is much cheaper than one of each line.
	hasRedraws := c.needsTag || bytes.IndexByte(data, '\r') >= 0

	for line := range bytes.Lines(data) {
		if !continuesLine {
			c.tagged = append(c.tagged, tag...)
			c.needsTag = false
		}

		if hasRedraws {
			c.appendRedraws(tag, line)
		} else {
			c.tagged = append(c.tagged, line...)
		}

		continuesLine = false
	}

	return c.tagged
}

func (c *console) appendRedraws(tag string, line []byte) {
	for len(line) > 0 {
		end := bytes.IndexByte(line, '\r') + 1
		if end == 0 {
			end = len(line)
		}

		if c.needsTag && line[0] != '\r' && line[0] != '\n' {
			c.tagged = append(c.tagged, tag...)
		}

		c.tagged = append(c.tagged, line[:end]...)
		c.needsTag = line[end-1] == '\r'
		line = line[end:]
	}
}

// isShowing reports whether the console's last line is this writer's, and is unfinished.
func (c *console) isShowing(w *lineWriter) bool {
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.unfinished == w
}

// lineWriter passes one stream of one process to a console, in whole lines.
type lineWriter struct {
	console    *console
	tag        string
	unbuffered bool // no other process shares the console, so a partial line need not wait

	partial      []byte // the start of a line whose end has not come
	partialSince time.Time
}

// write passes on the complete lines in data, and buffers the rest.
func (w *lineWriter) write(data []byte) {
	end := bytes.LastIndexByte(data, '\n') + 1
	if w.unbuffered {
		end = len(data)
	}

	w.writeComplete(data[:end])
	w.buffer(data[end:])

	// What follows a prompt is the echo of the user's keys, which must not lag.
	if end == 0 && w.console.isShowing(w) {
		w.showPartial()
	}
}

func (w *lineWriter) writeComplete(lines []byte) {
	// Only the line that was begun earlier needs a copy.
	if len(lines) > 0 && len(w.partial) > 0 {
		end := cmp.Or(bytes.IndexByte(lines, '\n')+1, len(lines))
		w.partial = append(w.partial, lines[:end]...)
		w.flush()

		lines = lines[end:]
	}

	if len(lines) > 0 {
		w.console.write(w, lines)
	}
}

func (w *lineWriter) buffer(text []byte) {
	if len(text) == 0 {
		return
	}

	if wholeCharacters(w.partial) == 0 {
		w.partialSince = time.Now()
	}

	w.partial = append(w.partial, text...)
	if len(w.partial) > maxBufferedLine {
		w.showPartial()
	}
}

// flush writes all that is buffered.
func (w *lineWriter) flush() {
	if len(w.partial) > 0 {
		w.console.write(w, w.partial)
	}

	w.partial = nil
}

// showPartial writes the partial line. It keeps back an incomplete UTF-8 character, which another
// writer's line could otherwise cut in two.
func (w *lineWriter) showPartial() {
	end := wholeCharacters(w.partial)
	if end == 0 {
		return
	}

	w.console.write(w, w.partial[:end])
	w.partial = bytes.Clone(w.partial[end:])
}

// partialDeadline returns when the partial line must be shown, or the zero time if there is none to show.
func (w *lineWriter) partialDeadline() time.Time {
	if wholeCharacters(w.partial) == 0 {
		return time.Time{}
	}

	return w.partialSince.Add(partialLineDelay)
}

func (w *lineWriter) showPartialIfDue() {
	if !time.Now().Before(w.partialDeadline()) {
		w.showPartial()
	}
}

// wholeCharacters returns the length of text without an incomplete UTF-8 character at its end.
func wholeCharacters(text []byte) int {
	earliestStart := max(0, len(text)-utf8.UTFMax+1)

	for start := len(text) - 1; start >= earliestStart; start-- {
		if utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return start
		}
	}

	return len(text)
}
