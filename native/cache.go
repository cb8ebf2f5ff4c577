package native

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const writableByOthers = 0o002

// cacheDir returns the directory for compiled libraries, creating it if need be.
func cacheDir() (string, error) {
	var problems []string
	for _, dir := range cacheCandidates() {
		err := makePrivateDir(dir)
		if err == nil {
			return dir, nil
		}
		problems = append(problems, err.Error())
	}

	return "", fmt.Errorf("no place to keep gorun's C libraries (%s); set XDG_CACHE_HOME to a writable directory",
		strings.Join(problems, "; "))
}

// cacheCandidates lists the user's cache and then, for a user without a writable home, temporary directories.
func cacheCandidates() []string {
	var candidates []string
	if cache, err := os.UserCacheDir(); err == nil {
		candidates = append(candidates, filepath.Join(cache, "gorun"))
	}

	for _, temporary := range []string{os.Getenv("GORUN_TMPDIR"), os.TempDir()} {
		if temporary == "" {
			continue
		}
		if dir, err := filepath.Abs(temporary); err == nil {
			candidates = append(candidates, filepath.Join(dir, fmt.Sprintf("gorun-cache-%d", os.Geteuid())))
		}
	}
	return candidates
}

// makePrivateDir creates dir, and checks that we can write it and that other users cannot, since its libraries are
// loaded into our processes. Its group may write, because a Kubernetes pod's fsGroup sets that.
func makePrivateDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}

	link, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	target, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if !isOurs(link) || !isOurs(target) || target.Mode().Perm()&writableByOthers != 0 {
		return fmt.Errorf("%s is open to another user", dir)
	}

	if err := unix.Access(dir, unix.W_OK); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}

func isOurs(info os.FileInfo) bool {
	return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
