// Command rank-supervisor is the launcher's supervisor as a program of its own. gorun can be its own
// supervisor, but this one starts in a fraction of the time: it has none of gorun's other packages to
// initialise.
package main

import (
	"fmt"
	"os"

	"github.com/gorun/gorun/launcher"
)

// statusUsage is failure.StatusUsage. That package is not imported, to keep this program small.
const statusUsage = 2

func main() {
	if launcher.SuperviseIfAsked() {
		return
	}

	fmt.Fprintln(os.Stderr, "rank-supervisor is a part of gorun, which starts it")
	os.Exit(statusUsage)
}
