// Package cpudriver tests the CPU driver's shared devices, and the structure of its sources.
package cpudriver

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/tests/kit"
)

var (
	// layerRow matches a row of the table in api.h, and captures its list of modules.
	layerRow     = regexp.MustCompile(`(?m)^ \*     (\w+(?:, \w+)*)  `)
	localInclude = regexp.MustCompile(`(?m)^#include "(\w+)\.h"`)
)

// A dependency is one module's use of another, with what it uses.
type dependency struct{ from, to, what string }

func TestEachModuleUsesOnlyThoseBelowIt(t *testing.T) {
	depths := readLayers(t)
	files, err := filepath.Glob(kit.Path("native/cpudriver/*.[ch]"))
	if err != nil {
		t.Fatal(err)
	}

	for _, file := range files {
		if _, listed := depths[moduleOf(file)]; !listed {
			t.Fatalf("%s is in no layer; add it to the table in api.h", filepath.Base(file))
		}
	}

	includes := includesOf(t, files)
	calls := callsOf(t, files)
	if len(includes) == 0 || len(calls) == 0 {
		t.Fatalf("found %d includes and %d calls between modules", len(includes), len(calls))
	}

	for _, use := range slices.Concat(includes, calls) {
		if use.from != use.to && depths[use.to] <= depths[use.from] {
			t.Errorf("%s uses %s, but %s is not below it in api.h's table", use.from, use.what, use.to)
		}
	}
}

func moduleOf(file string) string {
	return strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}

	return string(text)
}

// readLayers returns each module's row in the table, counted from the top.
func readLayers(t *testing.T) map[string]int {
	depths := map[string]int{}
	for depth, row := range layerRow.FindAllStringSubmatch(read(t, kit.Path("native/cpudriver/api.h")), -1) {
		for module := range strings.SplitSeq(row[1], ", ") {
			depths[module] = depth
		}
	}

	return depths
}

func includesOf(t *testing.T, files []string) []dependency {
	var includes []dependency
	for _, file := range files {
		for _, match := range localInclude.FindAllStringSubmatch(read(t, file), -1) {
			includes = append(includes, dependency{from: moduleOf(file), to: match[1], what: match[1] + ".h"})
		}
	}

	return includes
}

// callsOf finds the symbols that one module needs and another defines. Includes would miss a call
// to an exported function, because api.h declares them all.
func callsOf(t *testing.T, files []string) []dependency {
	var needs []dependency
	definedBy := map[string]string{}
	for _, object := range compile(t, files) {
		for _, symbol := range globalSymbols(t, object) {
			if symbol.Section == elf.SHN_UNDEF {
				needs = append(needs, dependency{from: moduleOf(object), what: symbol.Name})
			} else {
				definedBy[symbol.Name] = moduleOf(object)
			}
		}
	}

	var calls []dependency
	for _, need := range needs {
		need.to = definedBy[need.what]
		if need.to != "" {
			calls = append(calls, need)
		}
	}

	return calls
}

// compile returns the paths of the C files' objects.
func compile(t *testing.T, files []string) []string {
	compiler, err := native.Compiler()
	if err != nil {
		t.Fatal(err)
	}

	sources := slices.DeleteFunc(slices.Clone(files), func(file string) bool { return filepath.Ext(file) != ".c" })
	command := exec.Command(compiler[0], slices.Concat(compiler[1:], []string{"-c", "-D_GNU_SOURCE"}, sources)...)
	command.Dir = t.TempDir()
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	objects, err := filepath.Glob(filepath.Join(command.Dir, "*.o"))
	if err != nil {
		t.Fatal(err)
	}

	return objects
}

func globalSymbols(t *testing.T, object string) []elf.Symbol {
	file, err := elf.Open(object)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()

	symbols, err := file.Symbols()
	if err != nil {
		t.Fatal(err)
	}

	return slices.DeleteFunc(symbols, func(symbol elf.Symbol) bool {
		return elf.ST_BIND(symbol.Info) != elf.STB_GLOBAL
	})
}
