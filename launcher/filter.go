package launcher

import (
	"bytes"
	"slices"
)

// Filter copies the lines of a stream that hold any of some words to a file. Several streams may
// share the file: each line is appended whole, after its route's tag.
type Filter struct {
	File  string
	Words []string
}

// lineFilter applies a [Filter] to one stream.
type lineFilter struct {
	Filter

	tag     string
	partial []byte // the start of a line whose end has not come
}

// newLineFilter returns the route's filter, or nil if it has none.
func newLineFilter(route Route) *lineFilter {
	if route.Filter == nil {
		return nil
	}

	return &lineFilter{Filter: *route.Filter, tag: route.Tag}
}

// write takes the next part of the stream. A line beyond [maxBufferedLine] is filtered in pieces.
func (f *lineFilter) write(data []byte) error {
	f.partial = append(f.partial, data...)

	end := bytes.LastIndexByte(f.partial, '\n') + 1
	if len(f.partial)-end > maxBufferedLine {
		end = len(f.partial)
	}

	err := f.copyMatches(f.partial[:end])
	f.partial = slices.Delete(f.partial, 0, end)

	return err
}

// flush filters the last line, which had no newline.
func (f *lineFilter) flush() error {
	return f.copyMatches(f.partial)
}

func (f *lineFilter) copyMatches(lines []byte) error {
	var matches []byte

	for line := range bytes.Lines(lines) {
		if f.matches(line) {
			matches = append(matches, f.tag...)
			matches = append(matches, bytes.TrimSuffix(line, []byte("\n"))...)
			matches = append(matches, '\n')
		}
	}

	if len(matches) == 0 {
		return nil
	}

	return appendToFile(f.File, matches)
}

func (f *lineFilter) matches(line []byte) bool {
	return slices.ContainsFunc(f.Words, func(word string) bool { return bytes.Contains(line, []byte(word)) })
}
