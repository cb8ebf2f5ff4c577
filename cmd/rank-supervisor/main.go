// Command rank-supervisor is the launcher's supervisor alone. gorun can be its own, but this starts
// in a fraction of the time, having none of gorun's other packages to initialise.
package main

import (
	"fmt"
	"os"

	"github.com/gorun/gorun/launcher"
)

func main() {
	if !launcher.SuperviseIfAsked() {
		fmt.Fprintln(os.Stderr, "rank-supervisor is a part of gorun, which starts it")
		os.Exit(2)
	}
}
