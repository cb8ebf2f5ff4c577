// Package atomicfile writes a file so that a crash or a full disk leaves the old one or the new one, whole.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// PartialPrefix begins the name of a file that is being written, or that a killed process left.
const PartialPrefix = ".partial-"

// Write replaces the file at path, or the file that a link there leads to. Devices and pipes are written in place.
func Write(path string, data []byte) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(path, data, 0o666)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := createBeside(path)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	for _, step := range []func() error{file.Sync, file.Close, func() error { return os.Rename(file.Name(), path) }} {
		if err == nil {
			err = step()
		}
	}
	if err != nil {
		file.Close()
		os.Remove(file.Name())
		return naming(path, err)
	}
	return nil
}

// Check finds out now whether Write is likely to succeed later. It makes the missing directories.
func Check(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a directory", path)
	} else if err == nil && !info.Mode().IsRegular() {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return naming(path, err)
	}
	file, err := createBeside(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

func createBeside(path string) (*os.File, error) {
	name := filepath.Join(filepath.Dir(path), PartialPrefix+rand.Text())
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, naming(path, err)
	}
	return file, nil
}

// naming puts the user's path in the error, in place of the temporary one.
func naming(path string, err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
