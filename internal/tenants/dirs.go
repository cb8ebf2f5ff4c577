package tenants

import (
	"os"
	"path/filepath"
	"strings"
)

// These are as native/interposer/compute/node_dir.h describes them.
const (
	// DirVariable names the node directory, in place of the usual ones.
	DirVariable = "GORUN_GPU_CLOCK_DIR"
	// HAMiDir is the node directory of pods under HAMi's device plugin.
	HAMiDir = "/tmp/vgpulock/gorun"
	// SystemDir is the node directory of a shared server, once an administrator has made it.
	SystemDir = "/run/gorun"

	privateDirPrefix = "/dev/shm/gorun-"
)

// NodeDirs returns the directories in which this machine's tenants may be. Each tenant picks one,
// but an operator must see them all: a pod's, a user's private one, and the system's.
func NodeDirs() []string {
	if dir := os.Getenv(DirVariable); strings.TrimSpace(dir) != "" {
		return []string{dir}
	}

	private, _ := filepath.Glob(privateDirPrefix + "[0-9]*") // the pattern is valid

	return append([]string{HAMiDir, SystemDir}, private...)
}
