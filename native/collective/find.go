package collective

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const ncclSoname = "libnccl.so.2"

// NCCL is the library that was loaded.
type NCCL struct {
	Path    string
	Version string
}

// FindNCCL loads NCCL from $GORUN_NCCL_LIB, or else the loader's path, or else Python's nvidia-nccl package.
func FindNCCL() (NCCL, error) { return findNCCL() }

var findNCCL = sync.OnceValues(func() (NCCL, error) {
	if path := os.Getenv("GORUN_NCCL_LIB"); path != "" {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			path = filepath.Join(path, ncclSoname)
		}
		library, err := loadNCCL(path)
		if err != nil {
			return NCCL{}, fmt.Errorf("GORUN_NCCL_LIB=%s: %w; point it at a %s", path, err, ncclSoname)
		}
		return library, nil
	}
	library, err := loadNCCL(ncclSoname)
	if err == nil {
		return library, nil
	}
	inPython := "not installed"
	for _, path := range pythonCandidates() {
		if library, err = loadNCCL(path); err == nil {
			return library, nil
		}
		inPython = err.Error()
	}
	return NCCL{}, fmt.Errorf("NCCL not found (tried $GORUN_NCCL_LIB, %s on the loader's path, Python's nvidia/nccl/lib: %s); "+
		"run `pip install nvidia-nccl-cu12` or set GORUN_NCCL_LIB", ncclSoname, inPython)
})

func pythonCandidates() []string {
	pythons := []string{os.Getenv("PYTHON_EXEC"), "python3", "python"}
	var found []string
	for _, python := range pythons {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		command := exec.CommandContext(ctx, python, "-c", `import sys; print(*sys.path, sep="\n")`)
		command.WaitDelay = time.Second
		output, _ := command.Output() // a Python that is missing or broken has no NCCL to offer
		cancel()
		for dir := range strings.SplitSeq(string(output), "\n") {
			path := filepath.Join(dir, "nvidia", "nccl", "lib", ncclSoname)
			if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) {
				found = append(found, path)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found
}
