package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

// buildExampleWorkload builds examples/go-workload, which is a module of its own, and returns the plugin's path.
func buildExampleWorkload(t *testing.T, name string, env ...string) string {
	t.Helper()

	path := filepath.Join(t.TempDir(), "gorun-workload-"+name)
	succeed(t, env, "go", "build", "-C", kit.Path("examples/go-workload"), "-trimpath", "-o", path, ".")
	return path
}

func TestWorkloadFromAnotherModule(t *testing.T) {
	t.Parallel()

	plugin := buildExampleWorkload(t, "primes", "CGO_ENABLED=1")
	result := resultOf(t, kit.Run([]string{"GORUN_PLUGIN_PATH=" + filepath.Dir(plugin)}, kit.Gorun(),
		"--nproc", "4", "primes", "--limit", "5000", "--steps", "7", "--interposer", "optimized", "--json"))

	if result.Params["limit"] != 5000.0 || !result.Interposer.Loaded {
		t.Errorf("parameters %v, interposer %+v", result.Params, result.Interposer)
	}
	if ranks := result.Cases[0].Ranks; len(ranks) != 4 || ranks[3].Counters["sieves"] != 7 {
		t.Errorf("want 4 ranks of 7 sieves: %+v", ranks)
	}
}

func TestAStaticBinaryCannotBeInterposed(t *testing.T) {
	t.Parallel()

	plugin := buildExampleWorkload(t, "static", "CGO_ENABLED=0")
	env := []string{"GORUN_PLUGIN_PATH=" + filepath.Dir(plugin)}

	// By name it is a workload, and by path a program.
	for _, word := range []string{"static", plugin} {
		output := kit.Run(env, kit.Gorun(), "--interposer", "optimized", word)
		expectOutput(t, output, 1, "did not load", "statically linked")
	}
}

func TestPluginsDoNotInheritGorunsDependencies(t *testing.T) {
	t.Parallel()
	libraries := []string{"urfave", "go-nvml", "gonum"}

	for _, c := range []struct {
		dir, pkg string
		unwanted []string
	}{
		{"examples/go-workload", ".", append(libraries, "gorun/internal", "gorun/launcher")},
		{"", "./plugins/device", libraries},
		{"", "./plugins/plugintest", libraries},
	} {
		dependencies := succeed(t, nil, "go", "list", "-C", kit.Path(c.dir), "-deps", c.pkg).Stdout
		for _, unwanted := range c.unwanted {
			if strings.Contains(dependencies, unwanted) {
				t.Errorf("%s pulls in %s", filepath.Join(c.dir, c.pkg), unwanted)
			}
		}
	}
}
