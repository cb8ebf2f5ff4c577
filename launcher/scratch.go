package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
)

const (
	scratchPrefix = "gorun-"
	// maxScratchPath leaves room for sockets below the directory, whose paths are limited to 107 bytes.
	maxScratchPath = 48
	// specialCharacters split or expand a path in LD_PRELOAD, in LD_LIBRARY_PATH or in a plugin's handshake.
	specialCharacters = " \t\n:;|$"
)

// Scratch is a job's private directory, for sockets and shared memory.
type Scratch struct {
	// Dir is the directory's real path.
	Dir string
	// Path is a name for it that is short, and free of the blanks and colons that split LD_PRELOAD.
	// It is Dir if that will do, and otherwise a link under /proc that lasts as long as this process.
	Path string

	handle *os.File      // the open directory that Path refers to, if Path is not Dir
	guard  *scratchGuard // nil unless Guard was called
	paths  atomic.Int64  // how many NewPath has returned
}

// NewScratch makes a directory that only its owner can use. It goes under $GORUN_TMPDIR if that is set,
// and otherwise in the first of $TMPDIR, /tmp and /dev/shm that is writable.
func NewScratch() (*Scratch, error) {
	var problems []string

	for _, parent := range scratchParents() {
		scratch, err := newScratchIn(parent)
		if err == nil {
			return scratch, nil
		}

		problems = append(problems, err.Error())
	}

	return nil, fmt.Errorf("cannot make the job's private directory (%s); set GORUN_TMPDIR to a writable directory",
		strings.Join(problems, "; "))
}

func scratchParents() []string {
	if chosen := os.Getenv("GORUN_TMPDIR"); chosen != "" {
		return []string{chosen}
	}

	return slices.Compact([]string{filepath.Clean(os.TempDir()), "/tmp", "/dev/shm"})
}

// ScratchDirs lists the directories of this user that [NewScratch] may have made, in any process with our environment.
func ScratchDirs() []string {
	var dirs []string

	for _, parent := range scratchParents() {
		entries, _ := os.ReadDir(parent) // one that cannot be read has none

		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), scratchPrefix) || !entry.IsDir() {
				continue
			}

			if info, err := entry.Info(); err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
				dirs = append(dirs, filepath.Join(parent, entry.Name()))
			}
		}
	}

	return dirs
}

func newScratchIn(parent string) (*Scratch, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}

	dir, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return nil, err
	}

	if len(dir) <= maxScratchPath && !strings.ContainsAny(dir, specialCharacters) {
		return &Scratch{Dir: dir, Path: dir}, nil
	}

	handle, err := os.Open(dir)
	if err != nil {
		os.Remove(dir)

		return nil, err
	}

	link := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), handle.Fd())

	return &Scratch{Dir: dir, Path: link, handle: handle}, nil
}

// Close removes the directory and all that is in it.
func (s *Scratch) Close() error {
	if s.guard != nil {
		defer s.guard.stop()
	}

	if s.handle != nil {
		s.handle.Close()
	}

	return os.RemoveAll(s.Dir)
}

// Alias returns a name for a file or directory that LD_PRELOAD and LD_LIBRARY_PATH will not split or
// expand: the path itself if it will do, and otherwise a symbolic link in the scratch directory.
func (s *Scratch) Alias(path string) (string, error) {
	if !strings.ContainsAny(path, specialCharacters) {
		return path, nil
	}

	dir, err := s.Subdir()
	if err != nil {
		return "", err
	}

	link := filepath.Join(dir, strings.Map(replaceSpecialCharacter, filepath.Base(path)))

	return link, os.Symlink(path, link)
}

func replaceSpecialCharacter(r rune) rune {
	if strings.ContainsRune(specialCharacters, r) {
		return '_'
	}

	return r
}

// NewPath returns a short path inside the scratch directory, which no other call returns. It makes nothing there.
func (s *Scratch) NewPath() string {
	return filepath.Join(s.Path, strconv.FormatInt(s.paths.Add(1), 10))
}

// Subdir makes a new directory inside the scratch directory, with a short name.
func (s *Scratch) Subdir() (string, error) {
	dir := s.NewPath()

	return dir, os.Mkdir(dir, 0o700)
}
