// Package atomicfile writes a file so that a crash or a full disk leaves either the old content or the new, never a
// mixture. It adds to renameio what an output path from a user needs: symbolic links are followed, devices and pipes
// are written in place, and errors name the user's path.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/google/renameio/v2"
)

// Write replaces the file at path, or the file that a symbolic link there points to.
func Write(path string, data []byte) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, data, 0o666)
	}

	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}

	err = renameio.WriteFile(path, data, 0o666, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return writeError(path, err)
	}
	return nil
}

// Check reports whether a later Write is likely to succeed, so that a long run does not end with a result that it
// cannot save. It creates missing directories.
func Check(path string) error {
	if info, err := os.Stat(path); err == nil {
		if info.IsDir() {
			return fmt.Errorf("%s is a directory", path)
		}
		if !info.Mode().IsRegular() {
			return nil
		}
	}

	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return writeError(path, err)
	}

	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir))
	if err != nil {
		return writeError(path, err)
	}
	return file.Cleanup()
}

// IsTemporary reports whether a file name is that of an unfinished Write, such as a killed process leaves behind.
func IsTemporary(name string) bool {
	// renameio uses a dot, the final name and a random 63-bit number. Earlier releases used ".partial-".
	return regexp.MustCompile(`^\.(.+\d{10}$|partial-)`).MatchString(name)
}

// writeError names the user's path instead of the temporary one.
func writeError(path string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
