package sweep

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/plugins/host"
)

// maxInputBytes is the size of the largest argument file that is hashed. Larger ones are data sets.
const maxInputBytes = 16 << 20

var scriptExtensions = []string{".py", ".sh", ".bash", ".pl", ".rb", ".js", ".jl", ".lua", ".R"}

// findSource records where this node runs the sweep and the files that it runs, so that a resumed
// sweep can tell whether it still measures the same thing.
func (e *Experiment) findSource() (results.Source, error) {
	// A working directory that was deleted has no name, and then none is recorded.
	directory, _ := os.Getwd()
	source := results.Source{Directory: directory, Files: []results.SourceFile{}}

	for _, file := range slices.Concat(e.pluginFiles(), e.programFiles()) {
		hash, err := interpose.Hash(file.Path)
		if os.IsPermission(err) {
			continue // a program may be executable and yet not readable
		}

		if err != nil {
			return source, err
		}

		file.SHA256 = hash
		source.Files = append(source.Files, file)
	}

	return source, nil
}

// pluginFiles returns the workloads that are not built in. The manifest has gorun's own version.
func (e *Experiment) pluginFiles() []results.SourceFile {
	var files []results.SourceFile

	for _, name := range e.Request.Workloads {
		if plugin, found := e.node.Catalog.Find(host.Workload, name); found && !plugin.Builtin {
			files = append(files, results.SourceFile{Name: "workload " + name, Path: plugin.Path, IsCode: true})
		}
	}

	return files
}

// programFiles returns the program's executable, and the files that its arguments name.
func (e *Experiment) programFiles() []results.SourceFile {
	if !e.Request.isProgram() {
		return nil
	}

	files := []results.SourceFile{{Name: "program " + e.Request.Program[0], Path: e.Request.ProgramPath, IsCode: true}}

	// The saved arguments are used because they have no secrets.
	for _, argument := range e.Manifest.Options["program"][1:] {
		for _, path := range possiblePaths(argument) {
			info, err := os.Stat(path)
			if err == nil && info.Mode().IsRegular() && info.Size() <= maxInputBytes {
				isScript := slices.Contains(scriptExtensions, filepath.Ext(path))
				files = append(files, results.SourceFile{Name: path, Path: path, IsCode: isScript})
			}
		}
	}

	return files
}

// possiblePaths returns an argument and its parts, since it may be "--config=FILE" or a shell's command.
func possiblePaths(argument string) []string {
	parts := strings.FieldsFunc(argument, func(r rune) bool { return strings.ContainsRune(" \t\n=;&|'\"", r) })
	paths := append(parts, argument)
	slices.Sort(paths)

	return slices.Compact(paths)
}
