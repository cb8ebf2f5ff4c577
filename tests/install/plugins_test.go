//go:build install

package install

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
)

// The installed gorun has no checkout, so a Go project fetches the SDK of its version.
func TestNewPluginsBuildPassAndSweep(t *testing.T) {
	t.Parallel()

	kinds := []struct {
		name     string
		sweep    string  // the arguments of a sweep that uses the plugin, whose name is $1
		minRatio float64 // of the second interposer's step time to the first's
	}{
		{
			name:  "workload",
			sweep: `"$1" --interposer none,optimized --nproc 2 --param size=500`,
		},
		{
			name:     "interposer",
			sweep:    `kernel-storm --case balanced --param centroids=16 --interposer "none,$1:delay-ns=20000"`,
			minRatio: 2,
		},
	}

	for _, lang := range []string{"go", "python"} {
		for _, kind := range kinds {
			t.Run(lang+"-"+kind.name, func(t *testing.T) {
				t.Parallel()

				name := "new-" + lang
				dir := installNewPlugin(t, name, lang, kind.name)

				sweep := "GORUN_PLUGIN_PATH=installed gorun sweep " + kind.sweep + " --rounds 4 --duration 20ms --json"
				comparisons := decode[results.Summary](t, succeed(t, dir, sweep, name)).Comparisons

				if len(comparisons) != 1 || comparisons[0].Ratio <= kind.minRatio {
					t.Errorf("want one comparison with a ratio over %v, got %+v", kind.minRatio, comparisons)
				}
			})
		}
	}
}

// installNewPlugin creates, builds, tests and installs a project, and then deletes it. The plugin is in
// "installed", under the directory that is returned.
func installNewPlugin(t *testing.T, name, lang, kind string) string {
	t.Helper()
	needInstalled(t)

	dir := filepath.Join(t.TempDir(), "my plugins")
	succeed(t, root, `
		name=$1 lang=$2 kind=$3 dir=$4
		mkdir "$dir"
		cd "$dir"
		gorun plugin new "$name" --lang "$lang" --kind "$kind"

		cd "$name"
		make CLANG=/no/clang
		make test
		gorun plugin check "./gorun-$kind-$name"
		make install PLUGIN_DIR="$dir/installed"

		cd ..
		rm -r "$name"`, name, lang, kind, dir)

	return dir
}

func TestAProjectOnALocalSDKAndAStaticBuild(t *testing.T) {
	t.Parallel()
	needInstalled(t)

	// The new workload's kernels need cgo, so the static build is of the example that has none.
	output := shell(t.TempDir(), `
		ln -s "$1" 'my sdk'
		gorun plugin new local --sdk 'my sdk'
		cd local
		make
		gorun plugin check ./gorun-workload-local

		rm saxpy.go
		cp "$1/examples/go-workload/main.go" .
		CGO_ENABLED=0 go build
		gorun plugin check ./gorun-workload-local`, clone(t))

	want := regexp.MustCompile(`(?s)ok +interposable.*FAIL +interposable.*statically linked`)
	if output.Status != 1 || !want.MatchString(output.Stdout) {
		t.Errorf("want status 1 and %s in %+v", want, output)
	}
}

// These are the outcomes that the guide states for the CPU driver.
func TestANewWorkloadReportsMistakesInItsKernels(t *testing.T) {
	t.Parallel()
	needInstalled(t)

	tests := []struct{ name, edit, want string }{
		{
			name: "wrong result",
			edit: `sed -i 's/+ a.y/- a.y/' kernels/kernels.c`,
			want: "out[0] is -1, not 1",
		},
		{
			name: "kernel that does nothing",
			edit: `sed -i 's/i < a.n/i < 0/' kernels/kernels.c`,
			want: "out[0] is 0, not 1",
		},
		{
			name: "kernel not listed",
			edit: `sed -i 's/^HOST_MODULE.*/KERNEL(other, int n;) {} HOST_MODULE(host_code, HOST_KERNEL(other))/' \
				kernels/kernels.c`,
			want: "CUDA_ERROR_NOT_FOUND",
		},
		{
			name: "PTX alone",
			edit: `sed -i 's/unsafe.Pointer(&C.host_code)/unsafe.Pointer(nil)/' kernels/kernels.go`,
			want: "these kernels have no host code, so they need a GPU",
		},
		{
			name: "no clang for a changed kernel",
			edit: `touch -d yesterday kernels/kernels.ptx; export CLANG=/no/clang`,
			want: "needs clang",
		},
	}

	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			output := shell(t.TempDir(), `
				gorun plugin new edited
				cd edited
				`+test.edit+`
				make
				GORUN_PLUGIN_PATH=. gorun edited --steps 3`)

			if output.Status == 0 || !strings.Contains(output.Stderr, test.want) {
				t.Errorf("want a failure with %q, got %+v", test.want, output)
			}
		})
	}
}

// Each version of clang writes other instructions, so only the kernels' names and parameters are compared.
func TestTheShippedPTXMatchesItsSource(t *testing.T) {
	t.Parallel()
	needInstalled(t)

	succeed(t, t.TempDir(), `
		gorun plugin new fresh
		cd fresh
		mv kernels/kernels.ptx shipped.ptx
		make kernels/kernels.ptx

		signatures() { grep -E '^\s*(\.visible \.entry|\.param) ' "$1"; }
		signatures shipped.ptx >shipped.txt
		signatures kernels/kernels.ptx | diff shipped.txt -`)
}
