// An interposer that counts a job's CUDA calls, and prints them when it ends. Build it with `make examples`, and run:
// GORUN_PLUGIN_PATH=build/plugins gorun kernel-storm --interposer count-calls
package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gorun/gorun/plugins"
)

// The file holds a 64-bit count of each, as library/count.c has them.
var kinds = []string{"launches", "graph launches", "allocations", "copies", "synchronisations"}

const countsFile = "counts"

func main() {
	plugins.ServeInterposer(plugins.Interposer{
		Name:    "count-calls",
		Summary: "Counts launches, allocations, copies and synchronisations.",
		Library: library,
		Prepare: prepare,
		Release: release,
	})
}

func library() string {
	executable, _ := os.Executable() // gorun reports a library that is not there
	return filepath.Join(filepath.Dir(executable), "libcount-calls.so")
}

func prepare(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
	if request.MemoryBytes != 0 || request.ComputePercent != 0 {
		return plugins.Preparation{}, errors.New("it only counts; leave out --gpu-memory and --gpu-compute")
	}
	path := filepath.Join(request.ScratchDir, countsFile)
	preparation := plugins.Preparation{Preload: []string{library()}, Env: map[string]string{"COUNT_CALLS_FILE": path}}
	return preparation, os.WriteFile(path, make([]byte, 8*len(kinds)), 0o600)
}

func release(_ context.Context, scratchDir string) error {
	counts, err := os.ReadFile(filepath.Join(scratchDir, countsFile))
	if err != nil {
		return err
	}
	var made []string
	for i, kind := range kinds {
		if count := binary.NativeEndian.Uint64(counts[8*i:]); count > 0 {
			made = append(made, fmt.Sprint(count, " ", kind))
		}
	}
	if len(made) > 0 { // gorun's probe is a job too, and makes none
		fmt.Fprintln(os.Stderr, "count-calls:", strings.Join(made, ", "))
	}
	return nil
}
