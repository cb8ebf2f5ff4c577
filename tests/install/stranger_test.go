//go:build install

// Package install tests gorun as a stranger meets it: fetched from a git URL or unpacked from a tarball, in a new
// home outside the checkout. The URL leads to a local repository, which holds the working tree under a tag.
//
// It needs git, bubblewrap, dpkg, mandoc, zsh and fish; PYTHON_EXEC, a Python with pip, setuptools, grpcio, protobuf
// and PyTorch; and SYSROOT, glibc 2.34 for the packages to be linked against and run on.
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
	// root holds all that the tests make: home, origin (the repository), venv, clone and unpacked.
	root string
	// strangerEnv is added to the environment of each script.
	strangerEnv []string
)

func TestMain(m *testing.M) {
	status := 1
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, err)
	} else {
		status = m.Run()
	}

	os.RemoveAll(root)
	os.Exit(status)
}

// goSettings are the developer's own, from `go env`.
type goSettings struct {
	GOMOD, GOCACHE, GOMODCACHE, GOPROXY string
}

// setUpScript publishes the working tree at the module's URL, and makes a Python environment.
const setUpScript = `
	checkout=$1 python=$2 module=$3 tag=$4
	mkdir home origin

	git config --global user.name test
	git config --global user.email test@example.com
	git config --global url."file://$PWD/origin".insteadOf "https://$module"

	git -C "$checkout" -c safe.directory="$checkout" ls-files -z --cached --others --exclude-standard |
		tar -c -C "$checkout" --null --ignore-failed-read -T - |
		tar -x -C origin
	git -C origin init -q
	git -C origin add -A
	git -C origin commit -q -m snapshot
	git -C origin tag "$tag"

	"$python" -m venv --without-pip --system-site-packages venv`

func setUp() error {
	python, err := exec.LookPath(os.Getenv("PYTHON_EXEC"))
	if err != nil {
		return fmt.Errorf("set PYTHON_EXEC, or run `make test-install`: %w", err)
	}

	output := kit.Run(nil, "go", "env", "-json")
	if err := output.Err(); err != nil {
		return err
	}
	var settings goSettings
	if err := json.Unmarshal([]byte(output.Stdout), &settings); err != nil {
		return err
	}

	root, err = os.MkdirTemp("", "stranger-")
	if err != nil {
		return err
	}
	strangerEnv = newEnvironment(settings)

	return shell(root, setUpScript, filepath.Dir(settings.GOMOD), python, module, tag).Err()
}

func newEnvironment(developer goSettings) []string {
	return []string{
		"HOME=" + root + "/home",
		"PATH=" + root + "/home/go/bin:" + root + "/venv/bin:" + os.Getenv("PATH"),
		"PYTHON_EXEC=" + root + "/venv/bin/python",

		// None of the developer's settings applies.
		"XDG_CACHE_HOME=", "XDG_CONFIG_HOME=", "XDG_DATA_HOME=", "XDG_STATE_HOME=",
		"GORUN_PLUGIN_PATH=", "PYTHONPATH=", "MAKEFLAGS=", "MAKELEVEL=", "CUDA_VISIBLE_DEVICES=", "GOBIN=",

		"GIT_CONFIG_GLOBAL=" + root + "/gitconfig",
		"GIT_ALLOW_PROTOCOL=file",

		// The made-up tag must stay out of the real module cache. Dependencies are copied from there, and with
		// -trimpath they are not compiled again.
		"GOPATH=" + root + "/home/go",
		"GOMODCACHE=" + root + "/modules",
		"GOCACHE=" + developer.GOCACHE,
		"GOPRIVATE=" + module,
		"GOPROXY=file://" + developer.GOMODCACHE + "/cache/download," + developer.GOPROXY,
		"GOSUMDB=off",
		"GOFLAGS=-trimpath -modcacherw",

		"PIP_NO_INDEX=1",
		"PIP_NO_BUILD_ISOLATION=0", // to pip, 0 is what turns isolation off
	}
}

// shell runs a bash script in a directory, as the stranger. The first command that fails ends it.
func shell(dir, script string, args ...string) kit.Output {
	bash := []string{"env", "-C", dir, "bash", "-euo", "pipefail", "-c", script, "bash"}
	return kit.Run(strangerEnv, append(bash, args...)...)
}

// succeed runs a script that must exit with status 0.
func succeed(t *testing.T, dir, script string, args ...string) kit.Output {
	t.Helper()

	output := shell(dir, script, args...)
	if err := output.Err(); err != nil {
		t.Fatalf("%s\n%v", script, err)
	}
	return output
}

func decode[T any](t *testing.T, output kit.Output) T {
	t.Helper()

	var value T
	if err := json.Unmarshal([]byte(output.Stdout), &value); err != nil {
		t.Fatalf("%v: %+v", err, output)
	}
	return value
}

// once returns a function that makes something which several tests need. Only its first call runs the script.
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
	needClone     = once("git clone -q https://" + module + " clone; make -C clone build")
)

// clone returns a built checkout, which the tests share.
func clone(t *testing.T) string {
	t.Helper()

	needClone(t)
	return filepath.Join(root, "clone")
}

// checkMainJob runs the README's main job. The words start gorun, and its interposer must come from libraryDir.
func checkMainJob(t *testing.T, libraryDir string, gorun ...string) {
	t.Helper()

	if version := succeed(t, root, `"$@" --version`, gorun...).Stdout; version != "gorun version "+tag+"\n" {
		t.Errorf("--version: %q", version)
	}

	output := succeed(t, root, `"$@" --nproc 8 combined --interposer optimized --duration 0.3s --json`, gorun...)
	result := decode[results.Result](t, output)
	if !result.Verified || result.WorldSize != 8 || result.Gorun != tag {
		t.Errorf("want a verified job of 8 ranks: %+v", result)
	}

	interposer := result.Interposer
	if !interposer.Loaded || !*interposer.Intercepts {
		t.Fatalf("interposer %+v", interposer)
	}
	if library := interposer.Libraries[0].Path; !strings.HasPrefix(library, libraryDir+"/") {
		t.Errorf("the library is %s, want one in %s", library, libraryDir)
	}
}
