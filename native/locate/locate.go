// Package locate finds NVIDIA's libraries, which are loaded at run time and may have come with
// the system, with a CUDA toolkit or with PyTorch.
package locate

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

// Library says where one may be.
type Library struct {
	Name     string
	Variable string   // names the file or its directory, and is then the only place tried
	Sonames  []string // the newest first
	Dirs     []string // tried after the loader's path
	// InPython holds its directories below an entry of Python's sys.path, and Package is the one to install.
	InPython []string
	Package  string
}

// Find tries load on each place in turn, and returns the first path that it takes.
func (l Library) Find(load func(path string) error) (string, error) {
	runtime.LockOSThread() // dlerror's text belongs to the thread
	defer runtime.UnlockOSThread()
	problem := "not installed"
	try := func(dirs ...string) string {
		for _, dir := range dirs {
			for _, soname := range l.Sonames {
				path := filepath.Join(dir, soname)
				if _, err := os.Stat(path); dir != "" && err != nil {
					continue
				} else if err := load(path); err == nil {
					return path
				} else if isAbsent := strings.Contains(err.Error(), soname+": cannot open"); dir != "" || !isAbsent {
					problem = err.Error()
				}
			}
		}
		return ""
	}
	if path := os.Getenv(l.Variable); path != "" {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			if found := try(path); found != "" {
				return found, nil
			}
		} else if err := load(path); err == nil {
			return path, nil
		} else {
			problem = strings.TrimPrefix(err.Error(), path+": ")
		}
		return "", fmt.Errorf("%s=%s: %s; point it at a %s", l.Variable, path, problem, l.Sonames[0])
	}
	found := try(append([]string{""}, l.Dirs...)...)
	for _, python := range []string{os.Getenv("PYTHON_EXEC"), "python3", "python"} {
		if found == "" {
			found = try(l.below(python)...)
		}
	}
	if found == "" {
		places := strings.Join(append([]string{"the loader's path"}, l.Dirs...), ", ")
		return "", fmt.Errorf("%s not found (tried $%s, %s on %s, Python's %s: %s); run `pip install %s` or set %[2]s",
			l.Name, l.Variable, l.Sonames[0], places, l.InPython[0], problem, l.Package)
	}
	return found, nil
}

func (l Library) below(python string) (dirs []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, python, "-c", `import sys; print(*sys.path, sep="\n")`)
	command.WaitDelay = time.Second
	output, _ := command.Output() // a Python that is missing or broken has nothing to offer
	for entry := range strings.SplitSeq(string(output), "\n") {
		for _, dir := range l.InPython {
			if filepath.IsAbs(entry) {
				dirs = append(dirs, filepath.Join(entry, dir))
			}
		}
	}
	return dirs
}
