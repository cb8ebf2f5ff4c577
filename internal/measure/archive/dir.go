// Package archive saves results on disk and loads them again.
//
// A sweep has a directory:
//
//	sweep.json                                the manifest: what was asked for, and on what
//	trials/round000-cell000-variant0.json     one file for each finished trial
//	logs/round000-cell000-variant0.log        what the trial's ranks printed
//	work/round000-cell000-variant0/           files of a program's trial
//
// Every result file is written atomically, so a sweep can be killed at any moment and resumed. An isolation test or a
// hunt is saved as a single file, which [LoadFile] reads.
package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/atomicfile"
	"github.com/gorun/gorun/internal/measure/results"
)

const (
	manifestFile = "sweep.json"
	trialsDir    = "trials"
	logsDir      = "logs"
	workDir      = "work"
)

// Dir is a sweep's directory, locked for writing.
type Dir struct {
	Path string
	lock *os.File
}

// Lock creates the directory if necessary, and locks it against other sweeps.
func Lock(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, failure.Usagef("--out: %w; name a writable directory", err)
	}

	lock, err := os.Open(path)
	if err != nil {
		return nil, failure.Usagef("--out: %w", err)
	}

	// Other errors are ignored, so that a sweep can run on a file system without locks.
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		lock.Close()
		return nil, failure.Usagef("another sweep is writing to %s; wait for it, or choose another --out", path)
	}
	return &Dir{Path: path, lock: lock}, nil
}

// Close releases the lock.
func (d *Dir) Close() {
	d.lock.Close()
}

// SaveManifest writes the manifest.
func (d *Dir) SaveManifest(manifest results.Manifest) error {
	return saveJSON(filepath.Join(d.Path, manifestFile), manifest)
}

// SaveTrial writes a trial, replacing any earlier result of it.
func (d *Dir) SaveTrial(trial results.Trial) error {
	return saveJSON(filepath.Join(d.Path, trialFile(trial)), trial)
}

// DropTrial removes a trial, if it was saved.
func (d *Dir) DropTrial(trial results.Trial) error {
	return os.RemoveAll(filepath.Join(d.Path, trialFile(trial)))
}

// CreateLog creates an empty log file for a trial, and sets trial.Log to its relative path.
func (d *Dir) CreateLog(trial *results.Trial) (*os.File, error) {
	trial.Log = filepath.Join(logsDir, trialName(*trial)+".log")
	if err := os.MkdirAll(filepath.Join(d.Path, logsDir), 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(d.Path, trial.Log), os.O_RDWR|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666)
}

// CreateWorkDir creates an empty directory for a program's trial, and returns its absolute path.
func (d *Dir) CreateWorkDir(trial results.Trial) (string, error) {
	path, err := filepath.Abs(filepath.Join(d.Path, workDir, trialName(trial)))
	if err != nil {
		return "", err
	}

	if err := os.RemoveAll(path); err != nil {
		return "", err
	}
	return path, os.MkdirAll(path, 0o777)
}

func trialName(trial results.Trial) string {
	return fmt.Sprintf("round%03d-cell%03d-variant%d", trial.Round, trial.Cell, trial.Variant)
}

// trialFile returns a trial's path, relative to the sweep's directory.
func trialFile(trial results.Trial) string {
	return filepath.Join(trialsDir, trialName(trial)+".json")
}

func saveJSON(path string, value any) error {
	encoded, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		return err
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, append(encoded, '\n'))
}
