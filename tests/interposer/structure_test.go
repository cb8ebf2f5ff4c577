package interposer

import (
	"debug/elf"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// acyclicDirs lists the directories of C whose files must not depend on each other in a cycle.
var acyclicDirs = []string{"native/interposer", "native/cpudriver"}

// A module is a .c file together with the .h file of the same name. Either may be missing.
type module struct {
	includes    []string // modules
	defines     []string // global symbols
	uses        []string // symbols that it leaves undefined
	hasVariable bool     // it defines writable data
}

// modules are named by their paths, without the extension.
type modules map[string]*module

var quotedInclude = regexp.MustCompile(`(?m)^#include "(.+)\.h"`)

// readModules compiles every C file under dir, and reads its includes and symbols.
func readModules(t *testing.T, dir string) modules {
	t.Helper()

	all := modules{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		extension := filepath.Ext(path)
		if err != nil || (extension != ".c" && extension != ".h") {
			return err
		}

		name := strings.TrimSuffix(path, extension)
		if all[name] == nil {
			all[name] = &module{}
		}
		all[name].readIncludes(t, dir, path)
		if extension == ".c" {
			all[name].readSymbols(t, filepath.Join(dir, path))
		}
		return nil
	})
	if err != nil || len(all) == 0 {
		t.Fatalf("found %d C files in %s (%v)", len(all), dir, err)
	}
	return all
}

func (m *module) readIncludes(t *testing.T, dir, path string) {
	text, err := os.ReadFile(filepath.Join(dir, path))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range quotedInclude.FindAllStringSubmatch(string(text), -1) {
		m.includes = append(m.includes, filepath.Join(filepath.Dir(path), match[1]))
	}
}

func (m *module) readSymbols(t *testing.T, source string) {
	object := filepath.Join(t.TempDir(), "module.o")
	compile(t, "-fno-stack-protector", "-c", "-o", object, source)

	file, err := elf.Open(object)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	symbols, err := file.Symbols()
	if err != nil {
		t.Fatal(err)
	}

	for _, symbol := range symbols {
		if symbol.Section == elf.SHN_UNDEF {
			m.uses = append(m.uses, symbol.Name)
			continue
		}
		if elf.ST_BIND(symbol.Info) != elf.STB_LOCAL {
			m.defines = append(m.defines, symbol.Name)
		}
		if symbol.Size > 0 && int(symbol.Section) < len(file.Sections) {
			m.hasVariable = m.hasVariable || file.Sections[symbol.Section].Flags&elf.SHF_WRITE != 0
		}
	}
}

// dependencies returns the other modules whose header a module includes, or whose symbols it uses.
func (all modules) dependencies(name string) []string {
	var found []string
	for _, otherName := range slices.Sorted(maps.Keys(all)) {
		includesIt := slices.Contains(all[name].includes, otherName)
		usesIt := slices.ContainsFunc(all[name].uses, func(symbol string) bool {
			return slices.Contains(all[otherName].defines, symbol)
		})
		if otherName != name && (includesIt || usesIt) {
			found = append(found, otherName)
		}
	}
	return found
}

// findCycle returns a chain of dependencies that ends where it began, or nil.
func (all modules) findCycle() []string {
	cleared := map[string]bool{}

	var visit func(chain, next []string) []string
	visit = func(chain, next []string) []string {
		for _, name := range next {
			if start := slices.Index(chain, name); start >= 0 {
				return append(chain[start:], name)
			}
			if cleared[name] {
				continue
			}
			if cycle := visit(append(chain, name), all.dependencies(name)); cycle != nil {
				return cycle
			}
			cleared[name] = true
		}
		return nil
	}
	return visit(nil, slices.Sorted(maps.Keys(all)))
}

func TestNoCyclesAmongCFiles(t *testing.T) {
	t.Parallel()

	for _, dir := range acyclicDirs {
		if cycle := readModules(t, kit.Path(dir)).findCycle(); cycle != nil {
			t.Errorf("%s has a cycle: %s", dir, strings.Join(cycle, " -> "))
		}
	}
}

func TestACycleIsFoundThroughIncludesAndSymbols(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	sources := map[string]string{
		"a.c": "#include \"b.h\"\nvoid a(void) {}\n",
		"b.h": "#include \"c.h\"\n",
		"c.h": "void c(void);\n",
		"c.c": "void a(void);\nvoid c(void) { a(); }\n",
	}
	for name, text := range sources {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	want := []string{"a", "b", "c", "a"}
	if got := readModules(t, dir).findCycle(); !slices.Equal(got, want) {
		t.Errorf("found the cycle %q, want %q", got, want)
	}
}

// Policy code may include only other policy and two headers of constants and arithmetic. It may call nothing else,
// and may have no variable of its own.
func TestPolicyIsPure(t *testing.T) {
	t.Parallel()

	allowedIncludes := []string{"../../core/arithmetic", "../../core/duration"}
	for _, dir := range filesMatching(t, "native/interposer/*/policy") {
		policy := readModules(t, dir)

		allowedSymbols := []string{"memcpy", "memset"} // the compiler uses these to copy structs
		for _, module := range policy {
			allowedSymbols = append(allowedSymbols, module.defines...)
		}

		for name, module := range policy {
			for _, included := range module.includes {
				if policy[included] == nil && !slices.Contains(allowedIncludes, included) {
					t.Errorf("%s/%s includes %s.h", dir, name, included)
				}
			}
			for _, symbol := range module.uses {
				if !slices.Contains(allowedSymbols, symbol) {
					t.Errorf("%s/%s uses %s", dir, name, symbol)
				}
			}
			if module.hasVariable {
				t.Errorf("%s/%s has a global or static variable", dir, name)
			}
		}
	}
}
