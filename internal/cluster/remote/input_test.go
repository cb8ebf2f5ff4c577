package remote

import (
	"strings"
	"testing"
)

func TestATypedLineGoesToTheHostThatWaitsAtAPrompt(t *testing.T) {
	// Host b writes the pieces between bars. Host a has rank 0.
	for output, wantsB := range map[string]bool{
		"step 1\n":                 false,
		"Loading...| done\n":       false,
		"Loading|.|.|\n":           false,
		"Loading: |\r 50%":         false,
		"Name: ":                   true,
		"Loading...| done\n(Pdb) ": true,
		"(Pdb) |step 2\n":          true,
		"ipdb> |\nstep 2\n":        true,
	} {
		a, b := new(connection), new(connection)
		in := &input{isTyped: true, readers: []*connection{a, b}, answered: a}

		for piece := range strings.SplitSeq(output, "|") {
			in.noteOutput(b, stdoutStream, []byte(piece))
		}

		in.noteOutput(a, stdoutStream, []byte("another host's line\n"))
		in.noteOutput(b, stderrStream, []byte("another stream's line\n"))

		if goesToB := in.nextReaders()[0] == b; goesToB != wantsB {
			t.Errorf("after %q, the line goes to b: %v", output, goesToB)
		}
	}
}
