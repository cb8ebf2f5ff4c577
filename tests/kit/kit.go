// Package kit finds and runs the built gorun and its fixtures, for tests and benchmarks.
//
// In a checkout, the first use runs `make build fixtures`, unless GORUN_KIT_BUILT is set. A binary from `make gpu-kit`
// finds everything beside itself, so it runs on a machine with neither Go nor a compiler.
package kit

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// root returns the directory that holds bin/gorun.
var root = sync.OnceValue(func() string {
	if dir, isKit := gpuKitDir(); isKit {
		return dir
	}

	dir, err := builtCheckout()
	if err != nil {
		fmt.Fprintln(os.Stderr, "building gorun and the fixtures:", err)
		os.Exit(1)
	}
	return dir
})

// gpuKitDir returns the running binary's directory, and whether a built gorun is there.
func gpuKitDir() (string, bool) {
	executable, err := os.Executable()
	if err != nil {
		return "", false
	}

	dir := filepath.Dir(executable)
	_, err = os.Stat(filepath.Join(dir, "bin", "gorun"))
	return dir, err == nil
}

// builtCheckout returns the checkout that holds the working directory, with its build up to date.
func builtCheckout() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}

	dir := filepath.Dir(strings.TrimSpace(string(goMod)))
	if os.Getenv("GORUN_KIT_BUILT") != "" {
		return dir, nil
	}
	return dir, runMake(dir)
}

// runMake builds under a lock, since `go test` runs several packages at once.
func runMake(dir string) error {
	lock, err := os.Open(filepath.Join(dir, "Makefile"))
	if err != nil {
		return err
	}
	defer lock.Close()

	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}

	output, err := exec.Command("make", "-C", dir, "build", "fixtures").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}

// Path returns the absolute path of a file in the checkout or the GPU kit.
func Path(relative string) string {
	return filepath.Join(root(), relative)
}

// Gorun returns the path of the built gorun.
func Gorun() string {
	return Path("bin/gorun")
}

// Python returns the interpreter that PYTHON_EXEC names, or else python3.
func Python() string {
	return cmp.Or(os.Getenv("PYTHON_EXEC"), "python3")
}

// Fixture returns the path of a program or library built from tests/fixtures.
func Fixture(name string) string {
	return Path("build/fixtures/" + name)
}

// CPUDriver returns the variable that makes a process load the CPU driver.
func CPUDriver() string {
	return "LD_LIBRARY_PATH=" + Path("lib/gorun/cpu")
}
