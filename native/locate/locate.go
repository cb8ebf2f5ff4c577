// Package locate finds NVIDIA's libraries, which gorun loads at run time. A library may have come
// with the system, with a CUDA toolkit or with PyTorch, so these places are tried in order:
//
//  1. The library's environment variable. If that is set, nothing else is tried.
//  2. The dynamic loader's path.
//  3. The library's own list of directories.
//  4. Python's packages.
//
// An error lists the places that were tried.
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

const pythonTimeout = 10 * time.Second

// Library says where a library may be.
type Library struct {
	// Name is for messages.
	Name string
	// Variable is the environment variable that may name the file or its directory.
	Variable string
	// Sonames are the file's possible names, newest first.
	Sonames []string
	// Dirs are tried after the loader's path.
	Dirs []string
	// InPython are the directories to try below each entry of Python's sys.path.
	InPython []string
	// Package is the Python package to suggest if the library is not found.
	Package string
}

// Find calls load for each place in turn, and returns the first path that load accepts.
func (l Library) Find(load func(path string) error) (string, error) {
	runtime.LockOSThread() // dlerror's text belongs to the thread
	defer runtime.UnlockOSThread()

	s := &search{Library: l, load: load, problem: "not installed"}

	if chosen := os.Getenv(l.Variable); chosen != "" {
		if path, found := s.tryFileOrDir(chosen); found {
			return path, nil
		}

		return "", fmt.Errorf("%s=%s: %s; point it at a %s", l.Variable, chosen, s.problem, l.Sonames[0])
	}

	if path, found := s.tryUsualPlaces(); found {
		return path, nil
	}

	places := strings.Join(append([]string{"the loader's path"}, l.Dirs...), ", ")

	return "", fmt.Errorf("%s not found (tried $%s, %s on %s, Python's %s: %s); run `pip install %s` or set %s",
		l.Name, l.Variable, l.Sonames[0], places, l.InPython[0], s.problem, l.Package, l.Variable)
}

// search is one call of Find. Each of its methods returns the path that loaded, if any did.
type search struct {
	Library
	load func(path string) error
	// problem is why the latest file that exists was refused.
	problem string
}

func (s *search) tryFileOrDir(path string) (string, bool) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return s.tryDirs([]string{path})
	}

	if err := s.load(path); err != nil {
		s.problem = strings.TrimPrefix(err.Error(), path+": ")

		return "", false
	}

	return path, true
}

func (s *search) tryUsualPlaces() (string, bool) {
	if path, found := s.tryLoaderPath(); found {
		return path, true
	}

	if path, found := s.tryDirs(s.Dirs); found {
		return path, true
	}

	for _, python := range []string{os.Getenv("PYTHON_EXEC"), "python3", "python"} {
		if path, found := s.tryDirs(s.pythonDirs(python)); found {
			return path, true
		}
	}

	return "", false
}

func (s *search) tryLoaderPath() (string, bool) {
	for _, soname := range s.Sonames {
		err := s.load(soname)
		if err == nil {
			return soname, true
		}

		// The loader tells a missing library from a broken one only in its message.
		isMissing := strings.Contains(err.Error(), soname+": cannot open")
		if !isMissing {
			s.problem = err.Error()
		}
	}

	return "", false
}

func (s *search) tryDirs(dirs []string) (string, bool) {
	for _, dir := range dirs {
		for _, soname := range s.Sonames {
			path := filepath.Join(dir, soname)
			if _, err := os.Stat(path); err != nil {
				continue
			}

			err := s.load(path)
			if err == nil {
				return path, true
			}
			s.problem = err.Error()
		}
	}

	return "", false
}

// pythonDirs returns where the library would be among an interpreter's packages.
func (l Library) pythonDirs(python string) []string {
	ctx, cancel := context.WithTimeout(context.Background(), pythonTimeout)
	defer cancel()

	command := exec.CommandContext(ctx, python, "-c", `import sys; print(*sys.path, sep="\n")`)
	command.WaitDelay = time.Second
	output, _ := command.Output() // a Python that is missing or broken has no packages to search

	var dirs []string
	for entry := range strings.SplitSeq(string(output), "\n") {
		if !filepath.IsAbs(entry) {
			continue
		}

		for _, dir := range l.InPython {
			dirs = append(dirs, filepath.Join(entry, dir))
		}
	}

	return dirs
}
