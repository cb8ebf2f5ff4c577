package archive

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/atomicfile"
)

const nodeLogsPrefix = "node-"

// NodeDir returns where a node other than node 0 keeps its logs.
func NodeDir(dir string, node int) string {
	return filepath.Join(dir, fmt.Sprint(nodeLogsPrefix, node))
}

func isNodeDir(entry fs.DirEntry) bool {
	index, isNode := strings.CutPrefix(entry.Name(), nodeLogsPrefix)
	return isNode && entry.IsDir() && strings.Trim(index, "0123456789") == ""
}

// contents leaves out writes that were cut short. A directory that cannot be read has none, and writing to it says why.
func contents(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir)
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return strings.HasPrefix(entry.Name(), atomicfile.PartialPrefix) })
}

// IsEmpty reports whether a directory is missing, or holds nothing whole.
func IsEmpty(dir string) bool { return len(contents(dir)) == 0 }

// CheckFresh refuses a directory that holds more than other nodes' logs, unless it may hold a sweep and does.
func CheckFresh(dir string, mayHoldSweep bool) error {
	switch {
	case len(slices.DeleteFunc(contents(dir), isNodeDir)) == 0 || (mayHoldSweep && HasSweep(dir)):
		return nil
	case HasSweep(dir):
		return failure.Usagef("%s already holds a sweep; add --resume to continue it, or choose another --out", dir)
	}
	return failure.Usagef("%s is not empty; choose another --out", dir)
}

// DefaultDir keeps a sweep that was given no --out, without littering the working directory.
func DefaultDir() (string, error) {
	state := cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local", "state"))
	parent := filepath.Join(state, "gorun", "sweeps")
	if filepath.IsAbs(parent) && os.MkdirAll(parent, 0o700) == nil {
		if dir, err := os.MkdirTemp(parent, time.Now().Format("20060102-150405-")); err == nil {
			return dir, nil
		}
	}
	dir, err := os.MkdirTemp(os.Getenv("GORUN_TMPDIR"), "gorun-sweep-")
	if err != nil {
		return "", failure.Usagef("no place to save the sweep (%w); pass --out DIR", err)
	}
	return dir, nil
}
