package interpose

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// The loader passes over a preload that it cannot use, with a warning at most.

var machines = map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64}

func checkSharedObject(path string) error {
	file, err := elf.Open(path)
	if err == nil {
		defer file.Close()
		if machine, known := machines[runtime.GOARCH]; file.Type != elf.ET_DYN || (known && file.Machine != machine) {
			err = fmt.Errorf("it is an %s for %s", file.Type, file.Machine)
		}
	}
	if err != nil {
		return fmt.Errorf("%s did not load, for it is no shared library for this machine (%w); rebuild it", path, err)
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
		return nil // a script, most likely; CheckLoaded sees what runs it
	}
	defer file.Close()
	hasLoader := slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if soname, _ := file.DynString(elf.DT_SONAME); hasLoader || len(soname) > 0 { // the loader itself has none
		return nil
	}
	return fmt.Errorf("%s did not load: %s is statically linked, and so ignores LD_PRELOAD; link it dynamically", s.plugin.Plugin, path)
}

// CheckLoaded fails if a running process lacks one of the libraries. One that has ended passes.
func (s *Setup) CheckLoaded(pid int) error {
	if len(s.Libraries) == 0 {
		return nil
	}
	maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	if err != nil || len(maps) == 0 {
		return nil
	}
	var mapped []string
	for line := range strings.Lines(string(maps)) {
		if at := strings.IndexByte(line, '/'); at >= 0 {
			mapped = append(mapped, strings.TrimSuffix(strings.TrimSuffix(line[at:], "\n"), " (deleted)"))
		}
	}
	mapped = slices.Compact(mapped)
	for _, library := range s.Libraries {
		resolved, _ := filepath.EvalSymlinks(library) // if it is gone, no name matches
		if !slices.Contains(mapped, resolved) && !among(mapped, library) {
			return fmt.Errorf("%s did not load: process %d has no %s; the program is statically linked or setuid, "+
				"or a wrapper drops LD_PRELOAD", s.plugin.Plugin, pid, library)
		}
	}
	return nil
}
