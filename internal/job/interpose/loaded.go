package interpose

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// ErrUnverified is the cause of an error for a process whose libraries cannot be listed.
var ErrUnverified = errors.New("cannot tell whether it loaded")

// procRoot is replaced in tests.
var procRoot = "/proc"

var elfMachines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

// checkSharedObject fails for a file that the loader would skip, with a warning at most.
func checkSharedObject(path string) error {
	const format = "%s did not load, for it is no shared library for this machine (%w); rebuild it"

	file, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf(format, path, err)
	}
	defer file.Close()

	machine, isKnown := elfMachines[runtime.GOARCH]
	isForeign := isKnown && file.Machine != machine

	if file.Type != elf.ET_DYN || isForeign {
		return fmt.Errorf(format, path, fmt.Errorf("it is an %s for %s", file.Type, file.Machine))
	}

	return nil
}

// CheckExecutable fails if the program is one that ignores LD_PRELOAD.
func (s *Setup) CheckExecutable(path string) error {
	if len(s.Libraries) == 0 {
		return nil
	}

	file, err := elf.Open(path)
	if err != nil {
		return nil // a script, most likely; CheckLoaded sees its interpreter
	}
	defer file.Close()

	usesLoader := slices.ContainsFunc(file.Progs, func(segment *elf.Prog) bool { return segment.Type == elf.PT_INTERP })

	// The loader can be run as a program too. It names no loader, but it has a soname.
	soname, _ := file.DynString(elf.DT_SONAME)
	if usesLoader || len(soname) > 0 {
		return nil
	}

	return fmt.Errorf("%s did not load: %s is statically linked, and so ignores LD_PRELOAD; link it dynamically",
		s.plugin.Plugin, path)
}

// CheckLoaded fails if a running process lacks one of the libraries, or with [ErrUnverified] if its
// memory maps cannot be read. A process that has ended passes.
func (s *Setup) CheckLoaded(pid int) error {
	if len(s.Libraries) == 0 || pid == 0 { // 0 is a process that could not be started
		return nil
	}

	mapped, err := mappedFiles(pid)
	if err != nil {
		return fmt.Errorf("%s: %w (%w); a setuid program, or one with capabilities, ignores LD_PRELOAD",
			s.plugin.Plugin, ErrUnverified, err)
	}

	missing := s.firstMissing(mapped)
	if len(mapped) == 0 || missing == "" {
		return nil
	}

	return fmt.Errorf("%s did not load: process %d has no %s; the program is statically linked or setuid, "+
		"or a wrapper drops LD_PRELOAD", s.plugin.Plugin, pid, missing)
}

// firstMissing returns the first of the libraries that is not among a process's mapped files, or "".
func (s *Setup) firstMissing(mapped []string) string {
	for _, library := range s.Libraries {
		resolved, _ := filepath.EvalSymlinks(library) // if it is gone, no name matches
		if !slices.Contains(mapped, resolved) && !containsFile(mapped, library) {
			return library
		}
	}

	return ""
}

// mappedFiles lists the files in a process's address space. A process that has ended has none.
func mappedFiles(pid int) ([]string, error) {
	maps, err := os.ReadFile(fmt.Sprintf("%s/%d/maps", procRoot, pid))

	// Where /proc is not mounted, or hides the process, a missing file does not mean that it has ended.
	isMissing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH)
	if isMissing && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
		return nil, nil
	}

	if err != nil {
		return nil, err
	}

	var files []string

	for line := range strings.Lines(string(maps)) {
		if start := strings.IndexByte(line, '/'); start >= 0 {
			path := strings.TrimSuffix(line[start:], "\n")
			files = append(files, strings.TrimSuffix(path, " (deleted)"))
		}
	}

	return slices.Compact(files), nil
}
