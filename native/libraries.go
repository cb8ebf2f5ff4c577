// Package native finds or builds gorun's C libraries: the CPU driver, the interposers and a PMI client.
//
// Their sources are embedded, so a binary from `go install` works wherever there is a C compiler. [Library.Path] looks
// for a library in lib/gorun beside the executable's bin directory, then in the user's cache, and otherwise compiles it
// into that cache. A directory is used only if its stamp file holds the hash of the embedded sources.
package native

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// Sources holds the C sources and headers.
//
//go:embed cuda/*.h hostcopy/*.[ch] cpudriver handlemap hook interposer hamimodel pmiclient ncclsim
var Sources embed.FS

// Library is a directory of shared objects that are used together.
type Library struct {
	dir     string         // its name under lib/gorun
	objects []sharedObject // the first is the one that Path returns
}

type sharedObject struct {
	name string
	// sourceDirs are directories of Sources. One that ends in "/..." includes its subdirectories.
	sourceDirs []string
}

var (
	// CPUDriver is a libcuda.so.1 that runs kernels on the CPU, with its libnvidia-ml.so.1.
	CPUDriver = Library{dir: "cpu", objects: []sharedObject{
		{name: "libcuda.so.1", sourceDirs: []string{"cpudriver", "cpudriver/shared", "handlemap"}},
		{name: "libnvidia-ml.so.1", sourceDirs: []string{"cpudriver/nvml", "cpudriver/shared"}},
	}}

	// Optimized is the interposer that enforces HAMi's memory and compute limits.
	Optimized = Library{dir: "optimized", objects: []sharedObject{
		{name: "libgorun-optimized.so", sourceDirs: []string{"interposer/...", "hook", "handlemap", "hostcopy"}},
	}}

	// HAMiModel reproduces the per-call costs of an old HAMi.
	HAMiModel = Library{dir: "hami-model", objects: []sharedObject{
		{name: "libgorun-hami-model.so", sourceDirs: []string{"hamimodel", "hook"}},
	}}

	// PMIClient lets Open MPI 4 speak PMI-1.
	PMIClient = Library{dir: "pmi", objects: []sharedObject{
		{name: "libgorun-pmi.so", sourceDirs: []string{"pmiclient"}},
	}}

	// StandInNCCL takes NCCL's place in a prediction.
	StandInNCCL = Library{dir: "ncclsim", objects: []sharedObject{
		{name: "libgorun-nccl.so", sourceDirs: []string{"ncclsim"}},
	}}

	// Libraries lists them all.
	Libraries = []Library{CPUDriver, Optimized, HAMiModel, PMIClient, StandInNCCL}
)

const (
	// stampFile holds the hash of the sources that a directory was built from.
	stampFile = "sources.sha256"
	// hashCharsInName is how much of that hash names a directory of the cache.
	hashCharsInName = 16
)

// sourceHash identifies everything that goes into a build, except the compiler.
var sourceHash = sync.OnceValue(func() string {
	hash := sha256.New()
	fmt.Fprintln(hash, runtime.GOARCH, compileFlags, linkFlags)

	// Reading an embedded file cannot fail, and a directory reads as empty.
	_ = fs.WalkDir(Sources, ".", func(path string, _ fs.DirEntry, _ error) error {
		text, _ := Sources.ReadFile(path)
		fmt.Fprintln(hash, path, len(text))
		hash.Write(text)
		return nil
	})
	return hex.EncodeToString(hash.Sum(nil))
})

// Path returns the library's main shared object, compiling it first if it is neither installed nor cached.
func (l Library) Path() (string, error) {
	dir, err := l.findOrBuild()
	return filepath.Join(dir, l.objects[0].name), err
}

func (l Library) findOrBuild() (string, error) {
	if executable, err := os.Executable(); err == nil {
		installed := filepath.Join(filepath.Dir(executable), "..", "lib", "gorun", l.dir)
		if l.isCurrent(installed) {
			return installed, nil
		}
	}

	cache, err := cacheDir()
	if err != nil {
		return "", err
	}

	cached := filepath.Join(cache, l.dir+"-"+sourceHash()[:hashCharsInName])
	if l.isCurrent(cached) {
		return cached, nil
	}
	return cached, l.build(cached)
}

// isCurrent reports whether dir holds the whole library, built from the embedded sources.
func (l Library) isCurrent(dir string) bool {
	for _, object := range l.objects {
		if _, err := os.Stat(filepath.Join(dir, object.name)); err != nil {
			return false
		}
	}

	stamp, err := os.ReadFile(filepath.Join(dir, stampFile))
	return err == nil && strings.TrimSpace(string(stamp)) == sourceHash()
}

// Install builds every library that is out of date under root, which belongs at lib/gorun.
func Install(root string) error {
	for _, library := range Libraries {
		dir := filepath.Join(root, library.dir)
		if library.isCurrent(dir) {
			continue
		}
		if err := library.build(dir); err != nil {
			return err
		}
	}
	return nil
}
