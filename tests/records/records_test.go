// Package records keeps true the files that list what others build on: the plugin API, and the CPU driver's symbols.
package records

import (
	"flag"
	"os"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

var update = flag.Bool("update", false, "write the records instead of checking them")

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(kit.Path(name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func checkOrUpdate(t *testing.T, name, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(kit.Path(name), []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if read(t, name) != want {
		t.Errorf("%s is out of date; run `make records`", name)
	}
}
