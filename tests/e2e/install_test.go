package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/tests/kit"
)

var mainJob = []string{"--nproc", "8", "combined", "--interposer", "optimized", "--gpu-memory", "1g", "--device", "cpu", "--steps", "3", "--json"}

func succeed(t *testing.T, env []string, argv ...string) kit.Output {
	t.Helper()
	output := kit.Run(env, argv...)
	if err := output.Err(); err != nil {
		t.Fatalf("%q: %v", argv, err)
	}
	return output
}

func resultOf(t *testing.T, output kit.Output) (result results.Result) {
	t.Helper()
	if err := json.Unmarshal([]byte(output.Stdout), &result); err != nil || output.Status != 0 || !result.Verified {
		t.Errorf("%v: %+v", err, output)
	}
	return result
}

func TestMainJobFromAwkwardPaths(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "my tools: gorun (copy) "+strings.Repeat("long ", 20))
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	succeed(t, nil, "cp", "-r", kit.Path("bin"), kit.Path("lib"), dir)
	env := []string{"TMPDIR=" + dir, "CC=/no/compiler", "HOME=/no/home", "XDG_CACHE_HOME="}
	result := resultOf(t, succeed(t, env, append([]string{filepath.Join(dir, "bin", "gorun")}, mainJob...)...))
	if i := result.Interposer; !i.Loaded || !*i.Intercepts || !strings.HasPrefix(i.Libraries[0].Path, dir) {
		t.Errorf("interposer %+v", i)
	}
}

func TestALoneBinaryCompilesItsLibrariesOnceEvenWhenJobsRace(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	succeed(t, nil, "cp", kit.Gorun(), dir)
	argv, cache := append([]string{filepath.Join(dir, "gorun")}, mainJob...), "XDG_CACHE_HOME="+filepath.Join(dir, "my cache")
	if output := kit.Run([]string{cache, "CC=/no/compiler"}, argv...); output.Status == 0 || !strings.Contains(output.Stderr, "install gcc or set CC") {
		t.Errorf("without a compiler: %+v", output)
	}
	var jobs sync.WaitGroup
	for range 2 {
		jobs.Go(func() { resultOf(t, kit.Run([]string{cache}, argv...)) })
	}
	jobs.Wait()
	resultOf(t, kit.Run([]string{cache, "CC=/no/compiler"}, argv...))
}

func TestWorkloadFromAnotherModule(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	build := func(name, cgo string) {
		succeed(t, []string{"CGO_ENABLED=" + cgo}, "go", "build", "-C", kit.Path("examples/go-workload"), "-trimpath", "-o", filepath.Join(dir, name), ".")
	}
	build("gorun-workload-primes", "1")
	env := []string{"GORUN_PLUGIN_PATH=" + dir}
	result := resultOf(t, succeed(t, env, kit.Gorun(), "--nproc", "4", "primes", "--limit", "5000", "--steps", "7", "--interposer", "optimized", "--json"))
	if ranks := result.Cases[0].Ranks; len(ranks) != 4 || ranks[3].Counters["sieves"] != 7 || result.Params["limit"] != 5000.0 || !result.Interposer.Loaded {
		t.Errorf("%+v", result)
	}

	build("gorun-workload-static", "0")
	for _, name := range []string{"static", filepath.Join(dir, "gorun-workload-static")} {
		output := kit.Run(env, kit.Gorun(), "--interposer", "optimized", name)
		if output.Status != 1 || !strings.Contains(output.Stderr, "did not load") || !strings.Contains(output.Stderr, "statically linked") {
			t.Errorf("a static binary under an interposer: %+v", output)
		}
	}

	imports := succeed(t, nil, "go", "list", "-C", kit.Path("examples/go-workload"), "-deps", ".").Stdout
	for _, unwanted := range []string{"urfave", "go-nvml", "gonum", "gorun/internal", "gorun/launcher"} {
		if strings.Contains(imports, unwanted) {
			t.Errorf("the SDK pulls in %s", unwanted)
		}
	}
	imports = succeed(t, nil, "go", "list", "-C", kit.Path(""), "-deps", "./plugins/device", "./plugins/plugintest").Stdout
	for _, unwanted := range []string{"urfave", "go-nvml", "gonum"} {
		if strings.Contains(imports, unwanted) {
			t.Errorf("a plugin's device or tests pull in %s", unwanted)
		}
	}
}
