package overlay

// This file guesses where a command will write.

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// findOutputDirs returns the current directory, and each directory that the user can write to on the way to that, or
// to a path that the arguments or a variable name. They are real paths, and each comes before those below it.
func findOutputDirs(workDir string, argv, env []string) []string {
	paths := []string{workDir, os.TempDir(), "/var/tmp"}

	for _, arg := range argv {
		paths = append(paths, pathsIn(arg, workDir)...)
	}

	for _, variable := range env {
		if _, value, _ := strings.Cut(variable, "="); filepath.IsAbs(value) {
			paths = append(paths, value)
		}
	}

	dirs := []string{workDir}

	for _, path := range paths {
		for dir := resolveExisting(path); dir != "/"; dir = filepath.Dir(dir) {
			if !isWithinAny(dir, untouchedDirs) && !isWithinAny(dir, systemDirs) && isWritableDir(dir) {
				dirs = append(dirs, dir)
			}
		}
	}

	slices.Sort(dirs)

	return slices.DeleteFunc(slices.Compact(dirs), func(dir string) bool { return dir == "/" })
}

// pathsIn returns what may be paths in an argument, such as --out=/data/run or a shell's command line.
func pathsIn(arg, workDir string) []string {
	_, value, _ := strings.Cut(arg, "=")
	words := strings.FieldsFunc(arg, func(r rune) bool { return strings.ContainsRune(" \t\n=,:;'\"<>()", r) })

	var paths []string

	for _, word := range append(words, arg, value) {
		switch {
		case filepath.IsAbs(word):
			paths = append(paths, word)
		case word != "":
			paths = append(paths, filepath.Join(workDir, word)) // it may lead out, through .. or a link
		}
	}

	return paths
}

// resolveExisting returns the real path of as much of a path as exists.
func resolveExisting(path string) string {
	for ; filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return resolved
		}
	}

	return "/"
}

func isWritableDir(path string) bool {
	return unix.Access(path+"/.", unix.W_OK) == nil
}
