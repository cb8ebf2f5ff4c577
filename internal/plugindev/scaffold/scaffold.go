// Package scaffold writes a new plugin's project.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/python"
)

// The languages.
const (
	Go     = "go"
	Python = "python"
)

//go:embed all:templates
var templates embed.FS

// A name goes unquoted into source, make and shell.
const safeName = `^[A-Za-z][A-Za-z0-9_-]{0,63}$`

// Project is what to write.
type Project struct {
	Name string
	Kind host.Kind
	Lang string
	SDK  SDK
}

// Executable returns the name of what the project builds.
func (p Project) Executable() string { return p.Kind.FileName(p.Name) }

// Write makes the directory, which must be new, and leaves nothing if it fails.
func (p Project) Write(dir string) error {
	if !regexp.MustCompile(safeName).MatchString(p.Name) {
		return failure.Usagef("%.80q cannot name a plugin; give a letter, and then up to 63 letters, digits, - or _", p.Name)
	} else if short, isDoubled := strings.CutPrefix(p.Name, p.Kind.FileName("")); isDoubled {
		return failure.Usagef("the executable gets its prefix by itself; name the plugin %q", short)
	}
	files, err := p.files()
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
		return failure.Usagef("%s exists already; choose another name, or move it away", dir)
	} else if err != nil {
		return failure.Usagef("%w; run this in a directory that you can write to", err)
	}
	for name, content := range files {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, content, 0o666)); err != nil {
			return errors.Join(err, os.RemoveAll(dir))
		}
	}
	return nil
}

func (p Project) files() (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, layer := range []string{"common", p.Lang, string(p.Kind), string(p.Kind) + "-" + p.Lang} {
		if err := p.render(files, path.Join("templates", layer)); err != nil {
			return nil, err
		}
	}
	var errs []error
	if p.Kind == host.Interposer {
		errs = append(errs, bundle(files, native.Sources, "third_party/hook", "hook/*"),
			bundle(files, native.Sources, "third_party/cuda", "cuda/*_functions.h", "cuda/cuda_types.h"))
	}
	if p.Lang == Python {
		var sources fs.FS = python.Sources
		if p.SDK.Checkout != "" {
			sources = os.DirFS(filepath.Join(p.SDK.Checkout, "plugins", "python"))
		}
		errs = append(errs, bundle(files, sources, "third_party/gorun", python.PackageDir+"/*.py", python.PackageDir+"/*.pyi", python.PackageDir+"/py.typed"))
	}
	return files, errors.Join(errs...)
}

func (p Project) render(files map[string][]byte, layer string) error {
	return fs.WalkDir(templates, layer, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() { // a layer may have nothing to add
			return nil
		}
		parsed, err := template.ParseFS(templates, name)
		if err != nil {
			return err
		}
		var content bytes.Buffer
		err = parsed.Execute(&content, p)
		files[strings.TrimSuffix(strings.TrimPrefix(name, layer+"/"), ".tmpl")] = content.Bytes()
		return err
	})
}

// bundle copies sources of gorun's into the project, which then builds with no download.
func bundle(files map[string][]byte, sources fs.FS, dir string, patterns ...string) error {
	for _, pattern := range patterns {
		names, err := fs.Glob(sources, pattern)
		if err != nil || len(names) == 0 {
			return fmt.Errorf("the SDK has no %s", pattern)
		}
		for _, name := range names {
			if files[path.Join(dir, path.Base(name))], err = fs.ReadFile(sources, name); err != nil {
				return err
			}
		}
	}
	return nil
}
