package host

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gorun/gorun/failure"
)

// Kind is a kind of plugin.
type Kind string

// The kinds of plugin.
const (
	Workload   Kind = "workload"
	Interposer Kind = "interposer"
)

// FileName returns the name of a plugin's executable.
func (k Kind) FileName(name string) string {
	return k.filePrefix() + name
}

func (k Kind) filePrefix() string {
	return "gorun-" + string(k) + "-"
}

// paramNoun is what users call a parameter of this kind of plugin.
func (k Kind) paramNoun() string {
	if k == Interposer {
		return "option"
	}

	return "parameter"
}

// Plugin is a plugin that was found, and can be started.
type Plugin struct {
	Kind    Kind
	Name    string
	Path    string
	Args    []string // after argv[0]
	Builtin bool
}

// String names the plugin in messages.
func (p Plugin) String() string {
	name := string(p.Kind) + " " + p.Name
	if p.Builtin {
		return name
	}

	return name + " (" + p.Path + ")"
}

// At returns the plugin whose executable is at path. The file's name gives the plugin's kind and name.
func At(path string) (Plugin, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return Plugin{}, err
	}

	info, err := os.Stat(path)
	if err != nil {
		return Plugin{}, failure.Usagef("there is no plugin at %s (%w); build it first", path, errors.Unwrap(err))
	}

	if info.IsDir() {
		return Plugin{}, failure.Usagef("%s is a directory; name the plugin's executable", path)
	}

	kind, name, isPlugin := parseFileName(filepath.Base(path))
	if !isPlugin {
		return Plugin{}, failure.Usagef("gorun would not find %s; name it %s or %s",
			path, Workload.FileName("NAME"), Interposer.FileName("NAME"))
	}

	if _, err := exec.LookPath(absolute); err != nil {
		return Plugin{}, failure.Usagef("%s is not executable; run chmod +x on it", path)
	}

	return Plugin{Kind: kind, Name: name, Path: absolute}, nil
}

// parseFileName is the inverse of [Kind.FileName].
func parseFileName(fileName string) (kind Kind, name string, ok bool) {
	for _, kind := range []Kind{Workload, Interposer} {
		name, hasPrefix := strings.CutPrefix(fileName, kind.filePrefix())
		if hasPrefix && name != "" {
			return kind, name, true
		}
	}

	return "", "", false
}
