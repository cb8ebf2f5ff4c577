package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

const noCompiler = "CC=/no/compiler"

// runMainJob runs the README's main job with a copy of gorun.
func runMainJob(gorun string, env ...string) kit.Output {
	return kit.Run(env, gorun, "--nproc", "8", "combined", "--interposer", "optimized", "--gpu-memory", "1g",
		"--device", "cpu", "--steps", "3", "--json")
}

// The path has spaces and a colon, which separate the entries of LD_PRELOAD, and is too long for a Unix socket.
func TestMainJobFromAwkwardPaths(t *testing.T) {
	t.Parallel()

	dir := filepath.Join(t.TempDir(), "my tools: gorun (copy) "+strings.Repeat("long ", 20))
	if err := os.Mkdir(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	succeed(t, nil, "cp", "-r", kit.Path("bin"), kit.Path("lib"), dir)

	output := runMainJob(dir+"/bin/gorun", "TMPDIR="+dir, noCompiler, "HOME=/no/home", "XDG_CACHE_HOME=")
	interposer := resultOf(t, output).Interposer
	if !interposer.Loaded || !*interposer.Intercepts || !strings.HasPrefix(interposer.Libraries[0].Path, dir) {
		t.Errorf("want the copy's library, loaded and intercepting: %+v", interposer)
	}
}

func TestALoneBinaryCompilesItsLibrariesOnceEvenWhenJobsRace(t *testing.T) {
	t.Parallel()

	dir := t.TempDir()
	succeed(t, nil, "cp", kit.Gorun(), dir)
	gorun, cache := dir+"/gorun", "XDG_CACHE_HOME="+dir+"/my cache"

	output := runMainJob(gorun, cache, noCompiler)
	if output.Status <= 0 || !strings.Contains(output.Stderr, "install gcc or set CC") {
		t.Errorf("without a compiler: %+v", output)
	}

	var outputs [2]kit.Output
	var jobs sync.WaitGroup
	for i := range outputs {
		jobs.Go(func() { outputs[i] = runMainJob(gorun, cache) })
	}
	jobs.Wait()
	for _, output := range outputs {
		resultOf(t, output)
	}

	resultOf(t, runMainJob(gorun, cache, noCompiler))
}
