//go:build install

package install

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
)

// The installed gorun has no checkout, so a Go project fetches the SDK of its version.
func TestNewPluginsBuildPassAndSweep(t *testing.T) {
	t.Parallel()

	for _, lang := range []string{"go", "python"} {
		t.Run(lang+"-workload", func(t *testing.T) {
			t.Parallel()

			dir, name := installNewPlugin(t, lang, "workload")
			comparison := quickSweep(t, dir, name, "--interposer", "none,optimized", "--nproc", "2", "--param", "size=500")
			if comparison.Ratio <= 0 || comparison.Verdict == "void" {
				t.Errorf("want a valid comparison: %+v", comparison)
			}
		})

		t.Run(lang+"-interposer", func(t *testing.T) {
			t.Parallel()

			dir, name := installNewPlugin(t, lang, "interposer")
			comparison := quickSweep(t, dir, "kernel-storm", "--case", "balanced", "--param", "centroids=16",
				"--interposer", "none,"+name+":delay-ns=20000")
			if comparison.Ratio < 2 {
				t.Errorf("its delay should at least double a step: %+v", comparison)
			}
		})
	}
}

// installNewPlugin makes a project with `gorun plugin new`, tests it, installs it in dir/installed, and removes its
// sources.
func installNewPlugin(t *testing.T, lang, kind string) (dir, name string) {
	const script = `
		name=$1 lang=$2 kind=$3 dir=$4
		mkdir "$dir"
		cd "$dir"
		gorun plugin new "$name" --lang "$lang" --kind "$kind"

		cd "$name"
		make
		make test
		gorun plugin check "./gorun-$kind-$name"
		make install PLUGIN_DIR="$dir/installed"

		cd ..
		rm -r "$name"`

	needInstalled(t)
	dir, name = filepath.Join(t.TempDir(), "my plugins"), "new-"+lang
	succeed(t, root, script, name, lang, kind, dir)
	return dir, name
}

// quickSweep compares two variants, with the plugins in dir/installed.
func quickSweep(t *testing.T, dir string, args ...string) results.Comparison {
	output := succeed(t, dir, `GORUN_PLUGIN_PATH=installed gorun sweep "$@" --rounds 4 --duration 20ms --json`, args...)

	summary := decode[results.Summary](t, output)
	if len(summary.Comparisons) != 1 {
		t.Fatalf("want one comparison: %+v", summary)
	}
	return summary.Comparisons[0]
}

func TestAProjectOnALocalSDKAndItsStaticBuild(t *testing.T) {
	t.Parallel()
	needInstalled(t)
	dir := t.TempDir()

	dynamic := succeed(t, dir, `
		ln -s "$1" 'my sdk'
		gorun plugin new local --sdk 'my sdk'
		cd local
		make
		gorun plugin check ./gorun-workload-local`, clone(t))
	if !regexp.MustCompile(`ok +interposable`).MatchString(dynamic.Stdout) {
		t.Errorf("%+v", dynamic)
	}

	static := shell(dir+"/local", `
		CGO_ENABLED=0 go build
		gorun plugin check ./gorun-workload-local`)
	if static.Status != 1 || !regexp.MustCompile(`FAIL +interposable.*statically linked`).MatchString(static.Stdout) {
		t.Errorf("%+v", static)
	}
}
