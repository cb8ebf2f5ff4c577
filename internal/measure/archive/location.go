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

const nodeDirPrefix = "node-"

// IsManifest reports whether a file has the name of a sweep's manifest.
func IsManifest(path string) bool {
	return filepath.Base(path) == manifestFile
}

// HasSweep reports whether a directory has a manifest.
func HasSweep(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, manifestFile))
	return err == nil
}

// NodeDir returns the subdirectory in which a node other than node 0 keeps its logs.
func NodeDir(dir string, node int) string {
	return filepath.Join(dir, fmt.Sprint(nodeDirPrefix, node))
}

func isNodeDir(entry fs.DirEntry) bool {
	index, hasPrefix := strings.CutPrefix(entry.Name(), nodeDirPrefix)
	isNumber := strings.Trim(index, "0123456789") == ""
	return entry.IsDir() && hasPrefix && isNumber
}

// IsEmpty reports whether a directory is missing, or holds nothing but the remains of interrupted writes.
func IsEmpty(dir string) bool {
	return len(completeEntries(dir)) == 0
}

// completeEntries lists a directory without its temporary files.
func completeEntries(dir string) []fs.DirEntry {
	entries, _ := os.ReadDir(dir) // if it cannot be read, writing to it will fail with the reason
	return slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return atomicfile.IsTemporary(entry.Name()) })
}

// CheckFresh returns an error if a sweep would overwrite something in dir. Other nodes' logs do not count, and
// neither does an earlier sweep if mayHoldSweep is set.
func CheckFresh(dir string, mayHoldSweep bool) error {
	entries := slices.DeleteFunc(completeEntries(dir), isNodeDir)
	switch {
	case len(entries) == 0:
		return nil
	case !HasSweep(dir):
		return failure.Usagef("%s is not empty; choose another --out", dir)
	case !mayHoldSweep:
		return failure.Usagef("%s already holds a sweep; add --resume to continue it, or choose another --out", dir)
	}
	return nil
}

// DefaultDir creates a directory for a sweep that was given no --out: in the user's state directory if possible, and
// otherwise a temporary one.
func DefaultDir() (string, error) {
	if dir, err := createInStateHome(); err == nil {
		return dir, nil
	}

	dir, err := os.MkdirTemp(os.Getenv("GORUN_TMPDIR"), "gorun-sweep-")
	if err != nil {
		return "", failure.Usagef("no place to save the sweep (%w); pass --out DIR", err)
	}
	return dir, nil
}

func createInStateHome() (string, error) {
	stateHome := cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local", "state"))
	if !filepath.IsAbs(stateHome) {
		return "", fmt.Errorf("the state directory %s is not absolute", stateHome)
	}

	parent := filepath.Join(stateHome, "gorun", "sweeps")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, time.Now().Format("20060102-150405-"))
}
