package native

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const compileTimeout = 3 * time.Minute

// -Bsymbolic keeps each library's calls and tables on its own functions, although the driver and
// the interposers export the same names.
var compileFlags = []string{
	"-std=gnu11", "-O2", "-D_GNU_SOURCE", "-fPIC", "-shared", "-pthread", "-fvisibility=hidden",
	"-Wl,-Bsymbolic", "-Wl,-z,nodelete",
}

// Compiler returns the command that compiles C: $CC, or the first usual compiler on the path.
func Compiler() ([]string, error) {
	candidates := []string{"cc", "gcc", "clang"}
	if chosen := strings.TrimSpace(os.Getenv("CC")); chosen != "" {
		candidates = []string{chosen}
	}
	for _, candidate := range candidates {
		words := strings.Fields(candidate)
		if path, err := exec.LookPath(words[0]); err == nil {
			return append([]string{path}, words[1:]...), nil
		}
	}
	return nil, fmt.Errorf("no C compiler (tried %s); install gcc or set CC", strings.Join(candidates, ", "))
}

// build compiles the library into dir. Each file arrives by rename and the stamp comes last, so
// jobs may race here, and a running job keeps the files that it has open.
func (l Library) build(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(dir, "building-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := l.Compile(staging); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(staging, stampFile), []byte(sourceHash()+"\n"), 0o644); err != nil {
		return err
	}
	for _, object := range append(slices.Clone(l.objects), sharedObject{name: stampFile}) {
		if err := os.Rename(filepath.Join(staging, object.name), filepath.Join(dir, object.name)); err != nil {
			return err
		}
	}
	return nil
}

// Compile writes the library's shared objects into dir, with extra compiler flags such as a sanitizer's.
func (l Library) Compile(dir string, extraFlags ...string) error {
	compiler, err := Compiler()
	if err != nil {
		return fmt.Errorf("cannot build %s: %w", l.objects[0].name, err)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	tree, err := os.MkdirTemp(dir, "sources-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tree)
	if err := os.CopyFS(tree, Sources); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), compileTimeout)
	defer cancel()
	for _, object := range l.objects {
		args := slices.Concat(compiler[1:], compileFlags, extraFlags,
			[]string{"-Wl,-soname," + object.name, "-o", filepath.Join(dir, object.name)})
		for _, sourceDir := range object.sources {
			files, _ := fs.Glob(Sources, sourceDir+"/*.c") // fails only on a malformed pattern
			args = append(args, files...)
		}
		command := exec.CommandContext(ctx, compiler[0], append(args, "-ldl")...)
		command.Dir = tree
		command.Env = append(os.Environ(), "TMPDIR="+tree) // the usual one may be read-only
		command.WaitDelay = time.Second
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("compiling %s with %s: %s", object.name, compiler[0],
				cmp.Or(strings.TrimSpace(string(output)), err.Error()))
		}
	}
	return nil
}
