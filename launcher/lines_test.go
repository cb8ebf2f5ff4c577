package launcher

import (
	"strings"
	"testing"
	"time"
)

func TestAnUnfinishedLineIsNotCutInsideACharacter(t *testing.T) {
	for _, character := range []string{"é", "€", "😀"} {
		for cut := 1; cut < len(character); cut++ {
			for _, start := range []string{"late", strings.Repeat("x", maxHeldLine)} {
				var shown strings.Builder
				shared := &sink{writer: &shown}
				first, second := &lineWriter{sink: shared}, &lineWriter{sink: shared}
				first.write([]byte(start + character[:cut]))
				first.heldSince = time.Now().Add(-partialLineDelay)
				first.flushIfDue()
				if !first.showBy().IsZero() {
					t.Errorf("%d bytes of %s alone are due to be shown", cut, character)
				}
				second.write([]byte("other\n"))
				first.write([]byte(character[cut:] + "\n"))
				if got := strings.TrimPrefix(shown.String(), start); got != "\nother\n"+character+"\n" {
					t.Errorf("%s cut at %d, after %d bytes: %.40q", character, cut, len(start), got)
				}
			}
		}
	}
}

func TestBytesThatAreNotTextAreKept(t *testing.T) {
	for _, data := range []string{"a\xff", "a\x80\x80\x80\x80", "a\xe2\x82", "\xf0"} {
		var shown strings.Builder
		lines := &lineWriter{sink: &sink{writer: &shown}}
		lines.write([]byte(data))
		lines.heldSince = time.Now().Add(-partialLineDelay)
		lines.flushIfDue()
		if lines.flush(); shown.String() != data {
			t.Errorf("%q became %q", data, shown.String())
		}
	}
}
