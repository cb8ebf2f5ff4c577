package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
)

// maxScratchPath leaves room for sockets below the directory, whose paths are limited to 107 bytes.
const maxScratchPath = 48

// awkward holds what the loader, or the handshake of a plugin, takes for more than part of a path.
const awkward = " \t\n:;|$"

// Scratch is a job's private directory, for sockets and shared memory.
type Scratch struct {
	// Dir is where it is.
	Dir string
	// Path reaches it by a name that is short, and free of the blanks and colons that split LD_PRELOAD.
	Path string

	handle  *os.File
	subdirs atomic.Int64
}

// NewScratch makes a 0700 directory under $GORUN_TMPDIR, or else in the first usual place that is writable.
func NewScratch() (*Scratch, error) {
	parents := []string{os.TempDir(), "/tmp", "/dev/shm"}
	if chosen := os.Getenv("GORUN_TMPDIR"); chosen != "" {
		parents = []string{chosen}
	}
	var problems []string
	for _, parent := range parents {
		scratch, err := newScratchIn(parent)
		if err == nil {
			return scratch, nil
		}
		problems = append(problems, err.Error())
	}
	return nil, fmt.Errorf("cannot make the job's private directory (%s); set GORUN_TMPDIR to a writable directory",
		strings.Join(problems, "; "))
}

func newScratchIn(parent string) (*Scratch, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "gorun-")
	if err != nil {
		return nil, err
	}
	s := &Scratch{Dir: dir, Path: dir}
	if len(dir) > maxScratchPath || strings.ContainsAny(dir, awkward) {
		if s.handle, err = os.Open(dir); err != nil {
			os.Remove(dir)
			return nil, err
		}
		s.Path = fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), s.handle.Fd())
	}
	return s, nil
}

// Close removes the directory.
func (s *Scratch) Close() error {
	if s.handle != nil {
		s.handle.Close()
	}
	return os.RemoveAll(s.Dir)
}

// Alias returns a name for the file or directory that LD_PRELOAD and LD_LIBRARY_PATH will not split or expand.
func (s *Scratch) Alias(path string) (string, error) {
	if !strings.ContainsAny(path, awkward) {
		return path, nil
	}
	dir, err := s.Subdir()
	if err != nil {
		return "", err
	}
	link := filepath.Join(dir, strings.Map(func(r rune) rune {
		if strings.ContainsRune(awkward, r) {
			return '_'
		}
		return r
	}, filepath.Base(path)))
	return link, os.Symlink(path, link)
}

// Subdir makes a fresh directory inside, with a short name.
func (s *Scratch) Subdir() (string, error) {
	dir := filepath.Join(s.Path, strconv.FormatInt(s.subdirs.Add(1), 10))
	return dir, os.Mkdir(dir, 0o700)
}
