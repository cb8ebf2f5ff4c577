// Command gorun starts the ranks of a GPU job, optionally under a CUDA interposer, and measures what that costs.
//
// Listening with Multipath TCP, as Go does by default, slows every start.
//
//go:debug multipathtcp=0
package main

import (
	"os"

	"github.com/gorun/gorun/internal/cli"
	_ "github.com/gorun/gorun/native/quickstart"
)

func main() {
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
