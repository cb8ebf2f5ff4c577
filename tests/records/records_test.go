// Package records keeps two generated files up to date: plugins/api.txt, which lists the plugin API, and the list of
// the CPU driver's symbols in docs/cpu-driver.md. `make records` rewrites them. It also checks the manual's links.
package records

import (
	"flag"
	"os"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

var update = flag.Bool("update", false, "write the records instead of checking them")

// read returns a file of the checkout.
func read(t *testing.T, name string) string {
	t.Helper()

	text, err := os.ReadFile(kit.Path(name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// checkOrUpdate fails unless the file holds the text. With -update, it writes the text instead.
func checkOrUpdate(t *testing.T, name, want string) {
	t.Helper()

	if *update {
		if err := os.WriteFile(kit.Path(name), []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}

	if read(t, name) != want {
		t.Errorf("%s is out of date; run `make records`", name)
	}
}
