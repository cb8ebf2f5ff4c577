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

// kinds names the counts in the file that the ranks share, in the order of library/count.c.
var kinds = []string{"launches", "graph launches", "allocations", "copies", "synchronisations"}

const (
	countsFile = "counts"
	countBytes = 8
)

func main() {
	plugins.ServeInterposer(plugins.Interposer{
		Name:    "count-calls",
		Summary: "Counts launches, allocations, copies and synchronisations.",
		Library: library,
		Prepare: prepare,
		Release: release,
	})
}

// library returns the path of the C library, which is installed beside this executable.
func library() string {
	executable, _ := os.Executable() // gorun reports a library that is not there
	return filepath.Join(filepath.Dir(executable), "libcount-calls.so")
}

// prepare makes the job's file of counts, and tells the library where it is.
func prepare(_ context.Context, request plugins.Request) (plugins.Preparation, error) {
	if request.MemoryBytes != 0 || request.ComputePercent != 0 {
		return plugins.Preparation{}, errors.New("it only counts; leave out --gpu-memory and --gpu-compute")
	}

	path := filepath.Join(request.ScratchDir, countsFile)
	if err := os.WriteFile(path, make([]byte, countBytes*len(kinds)), 0o600); err != nil {
		return plugins.Preparation{}, err
	}

	return plugins.Preparation{
		Preload: []string{library()},
		Env:     map[string]string{"COUNT_CALLS_FILE": path},
	}, nil
}

// release prints the counts, once the job's ranks have ended.
func release(_ context.Context, scratchDir string) error {
	counts, err := os.ReadFile(filepath.Join(scratchDir, countsFile))
	if err != nil {
		return err
	}

	var totals []string

	for i, kind := range kinds {
		if count := binary.NativeEndian.Uint64(counts[countBytes*i:]); count > 0 {
			totals = append(totals, fmt.Sprint(count, " ", kind))
		}
	}

	if len(totals) > 0 { // gorun's probe is a job too, and makes no call that is counted
		fmt.Fprintln(os.Stderr, "count-calls:", strings.Join(totals, ", "))
	}

	return nil
}
