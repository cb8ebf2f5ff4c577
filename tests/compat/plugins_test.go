package compat

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// unpackReleasedSDK returns a directory with the release's SDKs, examples and `combined` workload.
func unpackReleasedSDK(t *testing.T) string {
	dir := t.TempDir()
	runCommand(t, "tar", "-xzf", "testdata/sdk.tar.gz", "-C", dir)
	return dir
}

// checkPluginRuns runs gorun with the plugins in a directory, and matches all that it prints.
func checkPluginRuns(t *testing.T, env []string, want string, args ...string) {
	t.Helper()

	output := runGorun(env, args...)
	if err := output.Err(); err != nil {
		t.Fatalf("gorun %q: %v", args, err)
	}
	if printed := output.Stdout + output.Stderr; !regexp.MustCompile(want).MatchString(printed) {
		t.Errorf("gorun %q printed nothing that matches %s:\n%s", args, want, printed)
	}
}

func TestGoPluginsBuiltAgainstTheReleaseRun(t *testing.T) {
	t.Parallel()
	sdk := unpackReleasedSDK(t)
	pluginDir := t.TempDir()

	if err := os.CopyFS(filepath.Join(sdk, "old-combined"), os.DirFS("testdata/old-combined")); err != nil {
		t.Fatal(err)
	}
	runCommand(t, "go", "build", "-C", sdk, "-trimpath", "-buildvcs=false",
		"-o", pluginDir+"/gorun-workload-old-combined", "./old-combined")
	runCommand(t, "go", "build", "-C", sdk, "-trimpath", "-buildvcs=false",
		"-o", pluginDir+"/gorun-interposer-count-calls", "./examples/count-calls")
	runCommand(t, "cc", "-D_GNU_SOURCE", "-fPIC", "-shared", "-fvisibility=hidden", "-Wl,-Bsymbolic",
		"-I"+sdk+"/native",
		"-o", pluginDir+"/libcount-calls.so", sdk+"/examples/count-calls/library/count.c", sdk+"/native/hook/hook.c",
		"-ldl", "-pthread")
	env := []string{"GORUN_PLUGIN_PATH=" + pluginDir}

	// The workload meets its peers through today's store, and runs kernels on today's CPU driver.
	t.Run("workload", func(t *testing.T) {
		checkPluginRuns(t, env, `"verified": true`,
			"--nproc", "2", "old-combined", "--steps", "3", "--centroids", "16", "--interposer", "optimized", "--json")
		checkPluginRuns(t, env, `ok +verif`, "plugin", "check", "old-combined", "--param", "centroids=16")
	})

	t.Run("interposer", func(t *testing.T) {
		checkPluginRuns(t, env, `count-calls: [1-9]\d* launches`,
			"kernel-storm", "--case", "argmin", "--steps", "3", "--interposer", "count-calls")
		checkPluginRuns(t, env, `count-calls: [1-9]\d* launches`, "plugin", "check", "count-calls")

		refusal := runGorun(env, "--interposer", "count-calls", "--gpu-priority", "high", "true")
		if refusal.Status != 2 || !strings.Contains(refusal.Stderr, "does not support --gpu-priority") {
			t.Errorf("a flag that it cannot know was not refused: %+v", refusal)
		}
	})
}
