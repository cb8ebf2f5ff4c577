package host

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
)

// Catalog is where plugins come from. A built-in plugin cannot be shadowed; among the rest, the first
// directory wins.
type Catalog struct {
	Builtins []Plugin
	Dirs     []string
}

// SearchPath returns the directories of $GORUN_PLUGIN_PATH, the user's plugin directory, and those of $PATH.
// A relative directory, such as the current one, counts only if GORUN_PLUGIN_PATH names it.
func SearchPath() []string {
	var dirs []string

	for _, dir := range filepath.SplitList(os.Getenv("GORUN_PLUGIN_PATH")) {
		if dir == "" {
			continue
		}

		if absolute, err := filepath.Abs(dir); err == nil {
			dirs = append(dirs, absolute)
		}
	}

	implicit := append([]string{userPluginDir()}, filepath.SplitList(os.Getenv("PATH"))...)
	for _, dir := range implicit {
		if filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	}

	return dirs
}

// userPluginDir is where a plugin project's `make install` puts its executable.
func userPluginDir() string {
	dataHome := os.Getenv("XDG_DATA_HOME")
	if dataHome == "" {
		dataHome = filepath.Join(os.Getenv("HOME"), ".local", "share")
	}

	return filepath.Join(dataHome, "gorun", "plugins")
}

// Find looks a plugin up by name. It starts nothing.
func (c Catalog) Find(kind Kind, name string) (Plugin, bool) {
	for _, builtin := range c.Builtins {
		if builtin.Kind == kind && builtin.Name == name {
			return builtin, true
		}
	}

	if name == "" || strings.ContainsRune(name, '/') {
		return Plugin{}, false
	}

	for _, dir := range c.Dirs {
		path, err := exec.LookPath(filepath.Join(dir, kind.FileName(name)))
		if err == nil {
			return Plugin{Kind: kind, Name: name, Path: path}, true
		}
	}

	return Plugin{}, false
}

// PassedOver explains a failed [Catalog.Find]. If a file has the plugin's name, it returns the reason why
// Find did not use it: the file is not executable, say. If there is no such file, it returns nil.
func (c Catalog) PassedOver(kind Kind, name string) error {
	if strings.ContainsRune(name, '/') {
		return nil
	}

	fileName := kind.FileName(name)

	for _, dir := range c.Dirs {
		path := filepath.Join(dir, fileName)
		if _, err := os.Lstat(path); err != nil {
			continue
		}

		_, err := At(path)

		return err
	}

	if _, err := At(fileName); err == nil {
		return failure.Usagef("%s is in the current directory, where gorun does not look for plugins; "+
			"set GORUN_PLUGIN_PATH=. to use it", fileName)
	}

	return nil
}

// Names lists the plugins of a kind, built-in ones first.
func (c Catalog) Names(kind Kind) []string {
	var names []string

	for _, builtin := range c.Builtins {
		if builtin.Kind == kind {
			names = append(names, builtin.Name)
		}
	}

	for _, dir := range c.Dirs {
		entries, _ := os.ReadDir(dir) // a search path may name directories that do not exist

		for _, entry := range entries {
			name, hasPrefix := strings.CutPrefix(entry.Name(), kind.filePrefix())
			if !hasPrefix || slices.Contains(names, name) {
				continue
			}

			if _, found := c.Find(kind, name); found {
				names = append(names, name)
			}
		}
	}

	return names
}
