//go:build python

// These tests need PYTHON_EXEC to have grpcio, protobuf and PyTorch. `make test-python` runs them.

package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gorun/gorun/tests/kit"
)

var python = kit.Python()

func TestThePythonSDKOnlyGrows(t *testing.T) {
	t.Parallel()

	sdk := checkout() + "/plugins/python/src"
	listing := runCommand(t, "env", "PYTHONPATH="+sdk, python, "-B", "testdata/list_api.py")
	checkOnlyGrows(t, "python-api.txt", strings.Split(strings.TrimSpace(listing), "\n"))
}

func TestAPythonPluginWrittenForTheReleaseRuns(t *testing.T) {
	t.Parallel()
	release := unpackReleasedSDK(t)

	interpreter := strings.TrimSpace(runCommand(t, python, "-c", "import sys; print(sys.executable)"))
	for name, sdk := range map[string]string{"released SDK": release, "today's SDK": checkout()} {
		t.Run(name, func(t *testing.T) {
			env := []string{
				"GORUN_PLUGIN_PATH=" + release + "/examples/pytorch",
				"PYTHONPATH=" + sdk + "/plugins/python/src",
				"PATH=" + filepath.Dir(interpreter) + ":" + os.Getenv("PATH"),
			}
			checkPluginRuns(t, env, `"verified": true`, "--nproc", "2", "torch-ddp", "--steps", "3", "--json")
		})
	}
}
