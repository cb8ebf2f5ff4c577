package launcher

import (
	"strings"
	"testing"
)

func TestAGoPanicIsQuotedFromItsCause(t *testing.T) {
	const cause = "panic: index out of range"

	var last tail

	last.write([]byte("step 7\n" + cause + "\n\ngoroutine 1 [running]:\n"))
	last.write([]byte(strings.Repeat("grpc.frame()\n", 30)))

	if lines := last.lines(); len(lines) != tailLines || lines[0] != cause {
		t.Errorf("the quoted lines are %q, want %d that begin with the cause", lines, tailLines)
	}
}
