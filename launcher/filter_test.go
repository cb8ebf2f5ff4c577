package launcher

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFilterSeesWholeLinesHoweverTheyArrive(t *testing.T) {
	const (
		stream = "step 1\nloss 0.5\nnothing\nit is nan\nlast loss"
		want   = "[0]:loss 0.5\n[0]:it is nan\n[0]:last loss\n"
	)

	for size := 1; size <= len(stream); size++ {
		path := filepath.Join(t.TempDir(), "filtered")
		filter := newLineFilter(Route{Tag: "[0]:", Filter: &Filter{File: path, Words: []string{"loss", "nan"}}})

		for start := 0; start < len(stream); start += size {
			if err := filter.write([]byte(stream[start:min(start+size, len(stream))])); err != nil {
				t.Fatal(err)
			}
		}

		if err := filter.flush(); err != nil {
			t.Fatal(err)
		}

		if got, _ := os.ReadFile(path); string(got) != want {
			t.Errorf("in writes of %d bytes: got %q, want %q", size, got, want)
		}
	}
}
