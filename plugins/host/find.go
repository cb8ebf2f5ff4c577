// Package host finds plugins, starts them under the launcher, and stops them.
package host

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
)

// Kind is a kind of plugin.
type Kind string

// The kinds.
const (
	Workload   Kind = "workload"
	Interposer Kind = "interposer"
)

// FileName returns the name of a plugin's executable.
func (k Kind) FileName(name string) string { return k.prefix() + name }

func (k Kind) prefix() string { return "gorun-" + string(k) + "-" }

// Plugin is a plugin that was found.
type Plugin struct {
	Kind    Kind
	Name    string
	Path    string
	Args    []string // after argv[0]
	Builtin bool
}

func (p Plugin) String() string {
	if p.Builtin {
		return string(p.Kind) + " " + p.Name
	}
	return string(p.Kind) + " " + p.Name + " (" + p.Path + ")"
}

// At returns the plugin whose executable is at path.
func At(path string) (Plugin, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return Plugin{}, err
	}
	if info, err := os.Stat(path); err != nil {
		return Plugin{}, failure.Usagef("there is no plugin at %s (%w); build it first", path, errors.Unwrap(err))
	} else if info.IsDir() {
		return Plugin{}, failure.Usagef("%s is a directory; name the plugin's executable", path)
	}
	for _, kind := range []Kind{Workload, Interposer} {
		if name, matches := strings.CutPrefix(filepath.Base(path), kind.prefix()); matches && name != "" {
			if _, err := exec.LookPath(absolute); err != nil {
				return Plugin{}, failure.Usagef("%s is not executable; run chmod +x on it", path)
			}
			return Plugin{Kind: kind, Name: name, Path: absolute}, nil
		}
	}
	return Plugin{}, failure.Usagef("gorun would not find %s; name it %s or %s", path, Workload.FileName("NAME"), Interposer.FileName("NAME"))
}

// Catalog is where plugins come from. Built-ins cannot be shadowed; then the first directory wins.
type Catalog struct {
	Builtins []Plugin
	Dirs     []string
}

// SearchPath returns $GORUN_PLUGIN_PATH, the user's data directory, and $PATH. The current
// directory counts only if GORUN_PLUGIN_PATH names it.
func SearchPath() []string {
	var dirs []string
	for _, dir := range filepath.SplitList(os.Getenv("GORUN_PLUGIN_PATH")) {
		if absolute, err := filepath.Abs(dir); dir != "" && err == nil {
			dirs = append(dirs, absolute)
		}
	}
	data := cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(os.Getenv("HOME"), ".local", "share"))
	for _, dir := range append([]string{filepath.Join(data, "gorun", "plugins")}, filepath.SplitList(os.Getenv("PATH"))...) {
		if filepath.IsAbs(dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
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
		if path, err := exec.LookPath(filepath.Join(dir, kind.FileName(name))); err == nil {
			return Plugin{Kind: kind, Name: name, Path: path}, true
		}
	}
	return Plugin{}, false
}

// PassedOver says why Find did not take a file that has the plugin's name, or returns nil if there is none.
func (c Catalog) PassedOver(kind Kind, name string) error {
	if strings.ContainsRune(name, '/') {
		return nil
	}
	for _, dir := range c.Dirs {
		path := filepath.Join(dir, kind.FileName(name))
		if _, err := os.Lstat(path); err == nil {
			_, err = At(path)
			return err
		}
	}
	if _, err := At(kind.FileName(name)); err == nil {
		return failure.Usagef("%s is in the current directory, where gorun does not look for plugins; set GORUN_PLUGIN_PATH=. to use it", kind.FileName(name))
	}
	return nil
}

// Names lists the plugins of a kind, built-ins first.
func (c Catalog) Names(kind Kind) []string {
	var names []string
	for _, builtin := range c.Builtins {
		if builtin.Kind == kind {
			names = append(names, builtin.Name)
		}
	}
	for _, dir := range c.Dirs {
		entries, _ := os.ReadDir(dir) // a search path may name directories that are not there
		for _, entry := range entries {
			name, matches := strings.CutPrefix(entry.Name(), kind.prefix())
			if !matches || slices.Contains(names, name) {
				continue
			}
			if _, found := c.Find(kind, name); found {
				names = append(names, name)
			}
		}
	}
	return names
}
