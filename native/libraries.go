// Package native finds or builds gorun's C libraries: the CPU driver, the interposers and a PMI client.
//
// Their sources are embedded, so a binary from `go install` works wherever there is a C compiler.
// An installation that has them prebuilt, in lib/gorun beside its bin, needs none.
package native

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
)

// Sources holds the C sources and headers.
//
//go:embed cuda/*.h cpudriver handlemap hook interposer hamimodel pmiclient
var Sources embed.FS

// Library is a directory of shared objects that are used together.
type Library struct {
	dir     string
	objects []sharedObject
}

type sharedObject struct {
	name    string
	sources []string // directories of Sources
}

var (
	// CPUDriver is a libcuda.so.1 that runs kernels on the CPU, with its libnvidia-ml.so.1.
	CPUDriver = Library{"cpu", []sharedObject{
		{"libcuda.so.1", []string{"cpudriver", "handlemap"}},
		{"libnvidia-ml.so.1", []string{"cpudriver/nvml"}},
	}}
	// Optimized is the interposer that keeps HAMi's limits.
	Optimized = Library{"optimized", []sharedObject{
		{"libgorun-optimized.so", []string{"interposer", "hook", "handlemap"}},
	}}
	// HAMiModel reproduces the per-call costs of an old HAMi.
	HAMiModel = Library{"hami-model", []sharedObject{
		{"libgorun-hami-model.so", []string{"hamimodel", "hook"}},
	}}
	// PMIClient lets Open MPI 4 speak PMI-1.
	PMIClient = Library{"pmi", []sharedObject{{"libgorun-pmi.so", []string{"pmiclient"}}}}
	// Libraries lists them all.
	Libraries = []Library{CPUDriver, Optimized, HAMiModel, PMIClient}
)

// stampFile holds the hash of the sources that a directory was built from.
const stampFile = "sources.sha256"

var sourceHash = sync.OnceValue(func() string {
	hash := sha256.New()
	fmt.Fprintln(hash, runtime.GOARCH, compileFlags)
	// Reading an embedded file cannot fail.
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
	dir, err := l.find()
	return filepath.Join(dir, l.objects[0].name), err
}

func (l Library) find() (string, error) {
	if executable, err := os.Executable(); err == nil {
		if dir := filepath.Join(filepath.Dir(executable), "..", "lib", "gorun", l.dir); l.isCurrent(dir) {
			return dir, nil
		}
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, l.dir+"-"+sourceHash()[:16])
	if l.isCurrent(dir) {
		return dir, nil
	}
	return dir, l.build(dir)
}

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
		if dir := filepath.Join(root, library.dir); !library.isCurrent(dir) {
			if err := library.build(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

// cacheDir returns the user's cache or, for a user without a writable home, a temporary directory.
func cacheDir() (string, error) {
	var candidates []string
	if cache, err := os.UserCacheDir(); err == nil {
		candidates = append(candidates, filepath.Join(cache, "gorun"))
	}
	for _, temporary := range []string{os.Getenv("GORUN_TMPDIR"), os.TempDir()} {
		if dir, err := filepath.Abs(temporary); temporary != "" && err == nil {
			candidates = append(candidates, filepath.Join(dir, fmt.Sprintf("gorun-cache-%d", os.Geteuid())))
		}
	}
	var errs []error
	for _, dir := range candidates {
		err := claim(dir)
		if err == nil {
			return dir, nil
		}
		errs = append(errs, err)
	}
	return "", fmt.Errorf("no place to keep gorun's C libraries (%s); set XDG_CACHE_HOME to a writable directory",
		strings.ReplaceAll(errors.Join(errs...).Error(), "\n", "; "))
}

// claim makes the directory, and checks that it is ours and not open to all. Its group may write: a pod's fsGroup sets that.
func claim(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for _, stat := range []func(string) (os.FileInfo, error){os.Lstat, os.Stat} { // a link, and what it leads to
		info, err := stat(dir)
		if err != nil {
			return err
		}
		if int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || (info.IsDir() && info.Mode().Perm()&0o002 != 0) {
			return fmt.Errorf("%s is open to another user", dir)
		}
	}
	const writable = 2
	if err := syscall.Access(dir, writable); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}
