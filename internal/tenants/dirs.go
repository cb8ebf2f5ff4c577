package tenants

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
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

// Dir is a node directory.
type Dir struct {
	Path string
	// IsPrivate says that other users' jobs are not in it.
	IsPrivate bool
}

// FindOwnDir returns the node directory that a job started here would use, or why it could not.
func FindOwnDir() (Dir, error) {
	if dir := os.Getenv(DirVariable); strings.TrimSpace(dir) != "" {
		return Dir{Path: dir}, checkWritable(dir)
	}

	if isMountPoint(filepath.Dir(HAMiDir)) {
		return Dir{Path: HAMiDir}, checkCanBeMade(HAMiDir)
	}

	if unix.Access(SystemDir+"/", unix.X_OK) == nil {
		return Dir{Path: SystemDir}, checkWritable(SystemDir)
	}

	path, err := CheckPrivateDir()

	return Dir{Path: path, IsPrivate: true}, err
}

// CheckPrivateDir returns the directory in which this user's jobs take changes, or why they could not.
func CheckPrivateDir() (string, error) {
	path := privateDirPrefix + strconv.Itoa(os.Geteuid())

	var info unix.Stat_t
	if err := unix.Lstat(path, &info); err == nil && int(info.Uid) != os.Geteuid() {
		return "", fmt.Errorf("%s belongs to another user", path)
	}

	return path, checkCanBeMade(path)
}

func checkWritable(dir string) error {
	if err := unix.Access(dir+"/", unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("cannot write in %s: %w", dir, err)
	}

	return nil
}

// checkCanBeMade is for a directory that the first job makes.
func checkCanBeMade(dir string) error {
	if _, err := os.Lstat(dir); err != nil {
		return checkWritable(filepath.Dir(dir))
	}

	return checkWritable(dir)
}

func isMountPoint(path string) bool {
	var dir, parent unix.Statx_t

	errDir := unix.Statx(unix.AT_FDCWD, path, 0, 0, &dir)
	errParent := unix.Statx(unix.AT_FDCWD, path+"/..", 0, 0, &parent)

	if errDir != nil || errParent != nil {
		return false
	}

	isOtherFileSystem := dir.Dev_major != parent.Dev_major || dir.Dev_minor != parent.Dev_minor

	return isOtherFileSystem || dir.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
