package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

const compileTimeout = 3 * time.Minute

// These flags are every library's. -Bsymbolic keeps each library's calls and tables on its own functions, although the
// driver and the interposers export the same names.
var (
	compileFlags = []string{
		"-std=gnu11", "-O2", "-D_GNU_SOURCE", "-fPIC", "-fno-plt", "-pthread", "-fvisibility=hidden",
	}
	linkFlags = []string{"-shared", "-Wl,-Bsymbolic", "-Wl,-z,nodelete"}
)

// Compiler returns the command that compiles C: $CC, or the first usual compiler on the path.
func Compiler() ([]string, error) {
	candidates := []string{"cc", "gcc", "clang"}
	if chosen := strings.TrimSpace(os.Getenv("CC")); chosen != "" {
		candidates = []string{chosen}
	}

	for _, candidate := range candidates {
		words := strings.Fields(candidate)
		if program, err := exec.LookPath(words[0]); err == nil {
			return append([]string{program}, words[1:]...), nil
		}
	}
	return nil, fmt.Errorf("no C compiler (tried %s); install gcc or set CC", strings.Join(candidates, ", "))
}

// build compiles the library into dir. Each file arrives by rename and the stamp comes last, so several jobs may build
// at once, and a running job keeps the files that it has open.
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

	for _, object := range l.objects {
		if err := os.Rename(filepath.Join(staging, object.name), filepath.Join(dir, object.name)); err != nil {
			return err
		}
	}
	return os.Rename(filepath.Join(staging, stampFile), filepath.Join(dir, stampFile))
}

// Compile writes the library's shared objects into dir, with extra compiler flags such as a sanitizer's.
func (l Library) Compile(dir string, extraFlags ...string) error {
	compiler, err := Compiler()
	if err != nil {
		return fmt.Errorf("cannot build %s: %w", l.objects[0].name, err)
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return err
	}

	sourceTree, err := os.MkdirTemp(dir, "sources-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(sourceTree)
	if err := os.CopyFS(sourceTree, Sources); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(context.Background(), compileTimeout)
	defer cancel()

	command := slices.Concat(compiler, compileFlags, extraFlags)

	for _, object := range l.objects {
		if err := object.build(ctx, command, sourceTree, dir); err != nil {
			return fmt.Errorf("compiling %s with %s: %w", object.name, compiler[0], err)
		}
	}

	return nil
}

// build compiles the object's sources, on every CPU since a user's first job waits for that, and links them into dir.
func (o sharedObject) build(ctx context.Context, compiler []string, sourceTree, dir string) error {
	sources := o.sourceFiles()
	objectFiles := make([]string, len(sources))
	errs := make([]error, len(sources))

	var compilations sync.WaitGroup

	busyCPUs := make(chan struct{}, runtime.GOMAXPROCS(0))

	for i, source := range sources {
		objectFiles[i] = strings.TrimSuffix(source, ".c") + ".o"
		argv := slices.Concat(compiler, []string{"-c", source, "-o", objectFiles[i]})

		busyCPUs <- struct{}{}

		compilations.Go(func() {
			errs[i] = runCompiler(ctx, sourceTree, argv)

			<-busyCPUs
		})
	}

	compilations.Wait()

	if err := cmp.Or(errs...); err != nil {
		return err
	}

	output := []string{"-Wl,-soname," + o.name, "-o", filepath.Join(dir, o.name)}

	return runCompiler(ctx, sourceTree, slices.Concat(compiler, linkFlags, output, objectFiles, []string{"-ldl"}))
}

// runCompiler runs argv in dir. Its error is the compiler's own output, if there is any.
func runCompiler(ctx context.Context, dir string, argv []string) error {
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Dir = dir
	command.Env = append(os.Environ(), "TMPDIR="+dir) // the usual one may be read-only
	command.WaitDelay = time.Second

	output, err := command.CombinedOutput()
	if err != nil {
		return errors.New(cmp.Or(strings.TrimSpace(string(output)), err.Error()))
	}
	return nil
}

// sourceFiles lists the object's .c files in Sources.
func (o sharedObject) sourceFiles() []string {
	var files []string
	for _, pattern := range o.sourceDirs {
		root, isRecursive := strings.CutSuffix(pattern, "/...")

		// Walking an embedded directory cannot fail.
		_ = fs.WalkDir(Sources, root, func(name string, _ fs.DirEntry, _ error) error {
			if path.Ext(name) == ".c" && (isRecursive || path.Dir(name) == root) {
				files = append(files, name)
			}
			return nil
		})
	}
	return files
}
