// Package scaffold writes the project of a new plugin, for `gorun plugin new`.
//
// A project is the union of up to four directories of templates: common, then the language's, the kind's, and
// that of both, such as workload-go. A file named *.tmpl is a text/template over [Project]; any other is copied.
// The project also gets copies of the C and Python sources of gorun's that it needs.
package scaffold

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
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

// safeName matches a name that can go unquoted into source code, make and shell. The patterns of this package
// are compiled where they are used, so that they add nothing to gorun's start-up.
const safeName = `^[A-Za-z][A-Za-z0-9_-]{0,63}$`

// Project is what to write.
type Project struct {
	Name string
	Kind host.Kind
	Lang string
	SDK  SDK
}

// Executable returns the name of the file that the project builds.
func (p Project) Executable() string {
	return p.Kind.FileName(p.Name)
}

// Write creates the project in dir, which must not exist. If it fails, it leaves nothing behind.
func (p Project) Write(dir string) error {
	if err := p.checkName(); err != nil {
		return err
	}

	files, err := p.files()
	if err != nil {
		return err
	}

	err = os.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrExist) {
		return failure.Usagef("%s exists already; choose another name, or move it away", dir)
	}

	if err != nil {
		return failure.Usagef("%w; run this in a directory that you can write to", err)
	}

	if err := files.write(dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}

	return nil
}

func (p Project) checkName() error {
	if !regexp.MustCompile(safeName).MatchString(p.Name) {
		return failure.Usagef("%.80q cannot name a plugin; give a letter, and then up to 63 letters, digits, - or _",
			p.Name)
	}

	if short, hasPrefix := strings.CutPrefix(p.Name, p.Kind.FileName("")); hasPrefix {
		return failure.Usagef("the executable gets its prefix by itself; name the plugin %q", short)
	}

	return nil
}

func (p Project) files() (fileSet, error) {
	files := fileSet{}
	kind := string(p.Kind)

	for _, layer := range []string{"common", p.Lang, kind, kind + "-" + p.Lang} {
		if err := files.addTemplates(path.Join("templates", layer), p); err != nil {
			return nil, err
		}
	}

	for _, bundle := range p.bundles() {
		if err := files.addBundle(bundle); err != nil {
			return nil, err
		}
	}

	return files, nil
}

// bundle is source files of gorun's that are copied into a project, so that it builds with no download.
type bundle struct {
	dir      string // in the project
	sources  fs.FS
	patterns []string
}

func (p Project) bundles() []bundle {
	var bundles []bundle

	if p.Kind == host.Interposer {
		bundles = append(bundles,
			bundle{"third_party/hook", native.Sources, []string{"hook/*"}},
			bundle{"third_party/cuda", native.Sources, []string{"cuda/*_functions.h", "cuda/cuda_types.h"}},
		)
	}

	if p.Kind == host.Workload && p.Lang == Go {
		bundles = append(bundles, bundle{"kernels", native.Sources, []string{"cuda/kernel.h"}})
	}

	if p.Lang == Python {
		dir := python.PackageDir
		patterns := []string{dir + "/*.py", dir + "/*.pyi", dir + "/py.typed"}
		bundles = append(bundles, bundle{"third_party/gorun", p.SDK.pythonSources(), patterns})
	}

	return bundles
}

// fileSet holds the contents of a project's files, by their paths in it.
type fileSet map[string][]byte

// addTemplates adds the files of one directory of templates, if there is such a directory.
func (f fileSet) addTemplates(layer string, project Project) error {
	if _, err := fs.Stat(templates, layer); errors.Is(err, fs.ErrNotExist) {
		return nil
	}

	return fs.WalkDir(templates, layer, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}

		target, isTemplate := strings.CutSuffix(strings.TrimPrefix(name, layer+"/"), ".tmpl")
		if isTemplate {
			f[target], err = render(name, project)
		} else {
			f[target], err = templates.ReadFile(name)
		}

		return err
	})
}

func render(name string, project Project) ([]byte, error) {
	parsed, err := template.ParseFS(templates, name)
	if err != nil {
		return nil, err
	}

	var content bytes.Buffer
	if err := parsed.Execute(&content, project); err != nil {
		return nil, err
	}

	return content.Bytes(), nil
}

func (f fileSet) addBundle(b bundle) error {
	for _, pattern := range b.patterns {
		names, err := fs.Glob(b.sources, pattern)
		if err != nil || len(names) == 0 {
			return fmt.Errorf("the SDK has no %s", pattern)
		}

		for _, name := range names {
			content, err := fs.ReadFile(b.sources, name)
			if err != nil {
				return err
			}

			f[path.Join(b.dir, path.Base(name))] = content
		}
	}

	return nil
}

// write saves the files in the order of their names. That puts kernels.ptx after kernel.h and kernels.c,
// so make finds it up to date, and a new project builds without clang.
func (f fileSet) write(dir string) error {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		target := filepath.Join(dir, name)

		if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
			return err
		}

		if err := os.WriteFile(target, f[name], 0o666); err != nil {
			return err
		}
	}

	return nil
}
