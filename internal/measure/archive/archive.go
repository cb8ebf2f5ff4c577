// Package archive is a sweep's directory: sweep.json, and a file and a log for each trial.
// Every file is written whole or not at all, so a sweep can be killed at any moment.
package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/atomicfile"
	"github.com/gorun/gorun/internal/measure/results"
)

const (
	manifestFile = "sweep.json"
	// maxFile is far more than a trial of 4096 ranks takes.
	maxFile = 256 << 20
)

// Sweep is what a directory holds.
type Sweep struct {
	Manifest results.Manifest
	Trials   []results.Trial
	// Damaged names the trial files that could not be used, each with its reason.
	Damaged []string
}

// Dir is a sweep's directory, locked for writing.
type Dir struct {
	Path string
	lock *os.File
}

// Lock takes the directory, making it if need be.
func Lock(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o777); err != nil {
		return nil, failure.Usagef("--out: %w; name a writable directory", err)
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, failure.Usagef("--out: %w", err)
	}
	// A file system without locks is no reason to refuse a sweep.
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		lock.Close()
		return nil, failure.Usagef("another sweep is writing to %s; wait for it, or choose another --out", path)
	}
	return &Dir{path, lock}, nil
}

// Close gives up the lock.
func (d *Dir) Close() { d.lock.Close() }

// IsManifest reports whether a file has the name of a sweep's manifest.
func IsManifest(path string) bool { return filepath.Base(path) == manifestFile }

// HasSweep reports whether a directory has a manifest.
func HasSweep(path string) bool {
	_, err := os.Stat(filepath.Join(path, manifestFile))
	return err == nil
}

func trialName(t results.Trial) string {
	return fmt.Sprintf("round%03d-cell%03d-variant%d", t.Round, t.Cell, t.Variant)
}

func trialFile(t results.Trial) string { return filepath.Join("trials", trialName(t)+".json") }

// SaveManifest writes the manifest.
func (d *Dir) SaveManifest(manifest results.Manifest) error { return d.save(manifestFile, manifest) }

// SaveTrial writes a trial.
func (d *Dir) SaveTrial(trial results.Trial) error { return d.save(trialFile(trial), trial) }

func (d *Dir) save(name string, value any) error {
	encoded, err := json.MarshalIndent(value, "", " ")
	if err == nil {
		err = os.MkdirAll(filepath.Dir(filepath.Join(d.Path, name)), 0o777)
	}
	if err == nil {
		err = atomicfile.Write(filepath.Join(d.Path, name), append(encoded, '\n'))
	}
	return err
}

// DropTrial removes a trial, if it was saved.
func (d *Dir) DropTrial(trial results.Trial) error {
	return os.RemoveAll(filepath.Join(d.Path, trialFile(trial)))
}

// CreateLog makes the trial's log, and notes its name in the trial.
func (d *Dir) CreateLog(trial *results.Trial) (*os.File, error) {
	trial.Log = filepath.Join("logs", trialName(*trial)+".log")
	if err := os.MkdirAll(filepath.Join(d.Path, "logs"), 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(d.Path, trial.Log), os.O_RDWR|os.O_CREATE|os.O_TRUNC|os.O_APPEND, 0o666)
}

// CreateWorkDir makes an empty directory for a program's trial, and returns its absolute path.
func (d *Dir) CreateWorkDir(trial results.Trial) (string, error) {
	path, err := filepath.Abs(filepath.Join(d.Path, "work", trialName(trial)))
	if err != nil {
		return "", err
	}
	return path, errors.Join(os.RemoveAll(path), os.MkdirAll(path, 0o777))
}

// Load reads a sweep from its directory, or from the path of its sweep.json.
func Load(path string) (*Sweep, error) {
	if filepath.Base(path) == manifestFile {
		path = filepath.Dir(path)
	}
	if !HasSweep(path) {
		return nil, failure.Usagef("%s holds no %s; name a directory that `gorun sweep --out` wrote", path, manifestFile)
	}
	s := &Sweep{}
	if err := load(filepath.Join(path, manifestFile), &s.Manifest); err != nil {
		return nil, failure.Usagef("%s: %w", filepath.Join(path, manifestFile), err)
	}
	if len(s.Manifest.Variants) == 0 || len(s.Manifest.Cells) == 0 {
		return nil, failure.Usagef("%s is not a sweep's manifest: it has no variants or no cells", filepath.Join(path, manifestFile))
	}
	entries, _ := os.ReadDir(filepath.Join(path, "trials")) // a sweep killed early has none
	for _, entry := range entries {
		name := filepath.Join("trials", entry.Name())
		if !strings.HasSuffix(name, ".json") || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		var trial results.Trial
		err := load(filepath.Join(path, name), &trial)
		if err == nil {
			err = s.check(trial, name)
		}
		if err != nil {
			s.Damaged = append(s.Damaged, fmt.Sprintf("%s (%v)", name, err))
		} else {
			s.Trials = append(s.Trials, trial)
		}
	}
	return s, nil
}

func (s *Sweep) check(t results.Trial, name string) error {
	if t.Cell < 0 || t.Cell >= len(s.Manifest.Cells) || t.Variant < 0 || t.Variant >= len(s.Manifest.Variants) || trialFile(t) != name {
		return errors.New("it is a copy, or is not of this sweep")
	}
	for _, values := range t.Values {
		if len(values) == 0 || slices.Min(values) <= 0 || math.IsInf(slices.Max(values), 0) {
			return errors.New("its values are not positive")
		}
	}
	return nil
}

func load(path string, value any) error {
	if info, err := os.Stat(path); err == nil && (info.Size() > maxFile || !info.Mode().IsRegular()) {
		return fmt.Errorf("it is no plain file of at most %d MiB", maxFile>>20)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	var version struct{ Schema int }
	if err := json.Unmarshal(text, &version); err != nil {
		return fmt.Errorf("it is not the JSON that gorun wrote: %w", err)
	}
	if version.Schema != results.Schema {
		return fmt.Errorf("its schema is %d, and this gorun reads %d; use the gorun that wrote it, or a newer one", version.Schema, results.Schema)
	}
	return json.Unmarshal(text, value)
}
