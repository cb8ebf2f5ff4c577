package launcher

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

// expirePartialLine acts as if the writer's partial line had waited for its whole delay.
func expirePartialLine(w *lineWriter) {
	w.partialSince = time.Now().Add(-partialLineDelay)
	w.showPartialIfDue()
}

func TestAPartialLineIsNotCutInsideACharacter(t *testing.T) {
	// The first start is shown because it is late, and the second because it is too long.
	starts := []string{"late", strings.Repeat("x", maxBufferedLine)}

	for _, character := range []string{"é", "€", "😀"} {
		for cut := 1; cut < len(character); cut++ {
			for _, start := range starts {
				checkCharacterStaysWhole(t, start, character, cut)
			}
		}
	}
}

// checkCharacterStaysWhole writes another writer's line after the first cut bytes of the character.
func checkCharacterStaysWhole(t *testing.T, start, character string, cut int) {
	t.Helper()

	var shown strings.Builder

	shared := &console{writer: &shown}
	first := &lineWriter{console: shared}
	second := &lineWriter{console: shared}

	first.write([]byte(start + character[:cut]))
	expirePartialLine(first)

	if !first.partialDeadline().IsZero() {
		t.Errorf("%d bytes of %s alone are due to be shown", cut, character)
	}

	second.write([]byte("other\n"))
	first.write([]byte(character[cut:] + "\n"))

	if got := strings.TrimPrefix(shown.String(), start); got != "\nother\n"+character+"\n" {
		t.Errorf("%s cut at %d, after %d bytes: %.40q", character, cut, len(start), got)
	}
}

func TestBytesThatAreNotTextAreKept(t *testing.T) {
	for _, data := range []string{"a\xff", "a\x80\x80\x80\x80", "a\xe2\x82", "\xf0"} {
		var shown strings.Builder

		lines := &lineWriter{console: &console{writer: &shown}}
		lines.write([]byte(data))
		expirePartialLine(lines)
		lines.flush()

		if shown.String() != data {
			t.Errorf("%q became %q", data, shown.String())
		}
	}
}

func TestAnEndlessLineTakesBoundedMemory(t *testing.T) {
	const pieces = 100

	var (
		shown bytes.Buffer
		last  tail
	)

	lines := &lineWriter{console: &console{writer: &shown}}
	piece := bytes.Repeat([]byte("x"), 50_000)

	for range pieces {
		lines.write(piece)
		last.write(piece)

		if len(lines.partial) > maxBufferedLine || len(last.text) > tailBytes {
			t.Fatalf("the line buffer has %d bytes, and the tail %d", len(lines.partial), len(last.text))
		}
	}

	lines.flush()

	if !bytes.Equal(shown.Bytes(), bytes.Repeat(piece, pieces)) {
		t.Errorf("%d bytes were shown, want %d", shown.Len(), pieces*len(piece))
	}
}
