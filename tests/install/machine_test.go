//go:build install

// Package install tests gorun as a stranger meets it: fetched from a git URL or unpacked from a tarball, in a new
// home outside the checkout. The URL leads to a local repository, which holds the working tree under a tag.
//
// It needs git, clang, bubblewrap, dpkg, mandoc, zsh and fish; PYTHON_EXEC, a Python with pip, setuptools, grpcio,
// protobuf and PyTorch; and SYSROOT, glibc 2.34 for the packages to be linked against and run on.
package install

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

const (
	module = "github.com/gorun/gorun"
	tag    = "v0.99.0"
)

var (
	root string   // of all that the tests make
	env  []string // the stranger's
)

func TestMain(m *testing.M) {
	err := setUp()
	status := 1
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
	}
	os.RemoveAll(root)
	os.Exit(status)
}

func setUp() (err error) {
	if root, err = os.MkdirTemp("", "stranger-"); err != nil {
		return err
	}
	python, err := exec.LookPath(os.Getenv("PYTHON_EXEC"))
	if err != nil {
		return fmt.Errorf("set PYTHON_EXEC, or run `make test-install`: %w", err)
	}
	output := kit.Run(nil, "go", "env", "GOMOD", "GOCACHE", "GOMODCACHE", "GOPROXY")
	settings := strings.Split(output.Stdout, "\n")
	if err := output.Err(); err != nil {
		return err
	}
	env = []string{
		"HOME=" + root + "/home", "XDG_CACHE_HOME=", "XDG_CONFIG_HOME=", "XDG_DATA_HOME=", "XDG_STATE_HOME=",
		"GORUN_PLUGIN_PATH=", "PYTHONPATH=", "MAKEFLAGS=", "MAKELEVEL=", "CUDA_VISIBLE_DEVICES=",
		"PATH=" + root + "/home/go/bin:" + root + "/venv/bin:" + os.Getenv("PATH"), "PYTHON_EXEC=" + root + "/venv/bin/python",
		"GIT_CONFIG_GLOBAL=" + root + "/gitconfig", "GIT_ALLOW_PROTOCOL=file",
		// The made-up tag must stay out of the real module cache. Dependencies come from there, and with
		// -trimpath are not compiled again.
		"GOPATH=" + root + "/home/go", "GOBIN=", "GOMODCACHE=" + root + "/modules", "GOCACHE=" + settings[1], "GOPRIVATE=" + module,
		"GOPROXY=file://" + settings[2] + "/cache/download," + settings[3], "GOSUMDB=off", "GOFLAGS=-trimpath -modcacherw",
		"PIP_NO_INDEX=1", "PIP_NO_BUILD_ISOLATION=0", // to pip, 0 is what turns isolation off
	}
	return shell(root, `
		mkdir home origin
		git config --global user.name test && git config --global user.email test@example.com
		git config --global url."file://$PWD/origin".insteadOf "https://$3"
		(cd "$1" && git -c safe.directory="$1" ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T -) | tar -x -C origin
		(cd origin && git init -q && git add -A && git commit -q -m snapshot && git tag "$4")
		"$2" -m venv --without-pip --system-site-packages venv`,
		filepath.Dir(settings[0]), python, module, tag).Err()
}

// shell runs a script as the stranger.
func shell(dir, script string, args ...string) kit.Output {
	return kit.Run(env, append([]string{"env", "-C", dir, "bash", "-euo", "pipefail", "-c", script, "bash"}, args...)...)
}

func succeed(t *testing.T, dir, script string, args ...string) kit.Output {
	t.Helper()
	output := shell(dir, script, args...)
	if err := output.Err(); err != nil {
		t.Fatalf("%s\n%v", script, err)
	}
	return output
}

func decode[T any](t *testing.T, output kit.Output) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(output.Stdout), &value); err != nil {
		t.Fatalf("%v: %+v", err, output)
	}
	return value
}

// once makes something that several tests need.
func once(script string) func(*testing.T) {
	run := sync.OnceValue(func() error { return shell(root, script).Err() })
	return func(t *testing.T) {
		t.Helper()
		if err := run(); err != nil {
			t.Fatalf("%s\n%v", script, err)
		}
	}
}

var (
	needInstalled = once("go install " + module + "/cmd/gorun@latest")
	needClone     = once("git clone -q https://" + module + " clone && make -C clone build")
)

func clone(t *testing.T) string {
	t.Helper()
	needClone(t)
	return filepath.Join(root, "clone")
}

// checkMainJob runs it with the command that the words begin, and returns the interposer's library.
func checkMainJob(t *testing.T, gorun ...string) string {
	t.Helper()
	if got := succeed(t, root, `"$@" --version`, gorun...).Stdout; got != "gorun version "+tag+"\n" {
		t.Errorf("--version: %q", got)
	}
	result := decode[results.Result](t, succeed(t, root, `"$@" --nproc 8 combined --interposer optimized --duration 0.3s --json`, gorun...))
	if i := result.Interposer; !result.Verified || result.WorldSize != 8 || result.Gorun != tag || !i.Loaded || !*i.Intercepts {
		t.Fatalf("%+v", result)
	}
	return result.Interposer.Libraries[0].Path
}
