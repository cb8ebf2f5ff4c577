package interposer

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/tests/kit"
)

// compile runs the C compiler, and ends the test if it fails.
func compile(t *testing.T, args ...string) {
	t.Helper()

	compiler, err := native.Compiler()
	if err != nil {
		t.Fatal(err)
	}

	argv := slices.Concat(compiler, []string{"-std=gnu11", "-D_GNU_SOURCE"}, args)
	if err := kit.Run(nil, argv...).Err(); err != nil {
		t.Fatal(err)
	}
}

// filesMatching expands patterns that are relative to the checkout. Each must match something.
func filesMatching(t *testing.T, patterns ...string) []string {
	t.Helper()

	var files []string
	for _, pattern := range patterns {
		matches, err := filepath.Glob(kit.Path(pattern))
		if err != nil || len(matches) == 0 {
			t.Fatalf("nothing matches %s (%v)", pattern, err)
		}
		files = append(files, matches...)
	}
	return files
}

// runUnitTests builds the C tests in unit/, with only the code that needs no driver or thread, and runs each.
func runUnitTests(t *testing.T, extraFlags ...string) {
	program := filepath.Join(t.TempDir(), "unit")
	sources := filesMatching(t, "tests/interposer/unit/*.c", "native/interposer/*/policy/*.c", "native/handlemap/*.c",
		"native/interposer/swap/host_memory.c", "native/interposer/swap/holders.c")
	flags := []string{"-O1", "-Wall", "-Wextra", "-Werror", "-I", kit.Path("native"), "-o", program}
	compile(t, slices.Concat(flags, extraFlags, sources)...)

	names := strings.Fields(kit.Run(nil, program).Stdout)
	if len(names) == 0 {
		t.Fatal("the program lists no tests")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			if err := kit.Run(nil, program, name).Err(); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestUnit(t *testing.T) {
	t.Parallel()

	runUnitTests(t)
}
