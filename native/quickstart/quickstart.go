// Package quickstart shortens gorun's start. Import it for that effect.
//
// The settings that must be made before Go's runtime starts its threads are in a C constructor, in quickstart.c.
package quickstart

import "C"

import (
	"os"
	"os/signal"
	"strings"
	"syscall"
)

// The first call to signal.Notify waits for two new threads. This makes it while other packages are being initialised,
// for a signal that every command but the hidden ones goes on to catch.
func init() {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "__") {
		go signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
}
