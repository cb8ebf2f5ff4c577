// Package kit finds the built gorun and the fixtures for the tests and benchmarks that run them.
//
// In a checkout it has make build them. A test binary from `make gpu-kit` finds them beside itself,
// and so runs on a machine with neither Go nor a compiler.
package kit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gorun/gorun/internal/measure/results"
)

// commandTimeout keeps a hang from taking a whole test run with it.
const commandTimeout = 4 * time.Minute

var root = sync.OnceValue(func() string {
	executable, _ := os.Executable()
	if _, err := os.Stat(filepath.Join(filepath.Dir(executable), "bin", "gorun")); err == nil {
		return filepath.Dir(executable)
	}
	dir, err := build()
	if err != nil {
		fmt.Fprintln(os.Stderr, "building gorun and the fixtures:", err)
		os.Exit(1)
	}
	return dir
})

func build() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", err
	}
	dir := filepath.Dir(strings.TrimSpace(string(module)))
	if os.Getenv("GORUN_KIT_BUILT") != "" { // make has just done it
		return dir, nil
	}
	lock, err := os.Open(filepath.Join(dir, "Makefile")) // packages are tested in parallel
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	if output, err := exec.Command("make", "-C", dir, "build", "fixtures").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return dir, nil
}

// Path returns a file of the checkout or the kit.
func Path(relative string) string { return filepath.Join(root(), relative) }

// Gorun returns the binary.
func Gorun() string { return Path("bin/gorun") }

// Fixture returns a built C program or library.
func Fixture(name string) string { return Path("build/fixtures/" + name) }

// Optimized returns the interposer's library.
func Optimized() string { return Path("lib/gorun/optimized/libgorun-optimized.so") }

// CPUDriver returns the variable that makes a process load the CPU driver.
func CPUDriver() string { return "LD_LIBRARY_PATH=" + Path("lib/gorun/cpu") }

// Saboteur returns the --interposer value for tests/fixtures/saboteur.c with these KEY=VALUE settings.
func Saboteur(settings ...string) string {
	spec := "preload:lib=" + strings.NewReplacer(`\`, `\\`, ":", `\:`, ",", `\,`).Replace(Fixture("saboteur.so"))
	for _, setting := range settings {
		spec += ":env.SABOTAGE_" + setting
	}
	return spec
}

// Output is what a command did.
type Output struct {
	Stdout, Stderr string
	Status         int
}

// Err returns nil if the command succeeded.
func (o Output) Err() error {
	if o.Status == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d\n%s%s", o.Status, o.Stdout, o.Stderr)
}

// Run runs a command with added variables.
func Run(env []string, argv ...string) Output {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var stdout, stderr bytes.Buffer
	command.Env, command.Stdout, command.Stderr, command.WaitDelay = append(os.Environ(), env...), &stdout, &stderr, time.Second
	err := command.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && (!ran || !command.ProcessState.Exited()) {
		return Output{stdout.String(), stderr.String() + err.Error(), -1}
	}
	return Output{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// Decode runs gorun, and reads its standard output as JSON.
func Decode[T any](args ...string) (value T, err error) {
	output := Run(nil, append([]string{Gorun()}, args...)...)
	if err := output.Err(); err != nil {
		return value, fmt.Errorf("gorun %s: %w", strings.Join(args, " "), err)
	}
	return value, json.Unmarshal([]byte(output.Stdout), &value)
}

// Measure runs a workload.
func Measure(args ...string) (results.Result, error) {
	return Decode[results.Result](append(args, "--json")...)
}
