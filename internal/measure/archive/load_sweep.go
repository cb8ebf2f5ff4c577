package archive

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
)

// Sweep is the content of a sweep's directory.
type Sweep struct {
	Manifest results.Manifest
	Trials   []results.Trial
	// Damaged names the trial files that could not be used, each with the reason.
	Damaged []string
}

// Load reads a sweep from its directory, or from the path of its sweep.json. A damaged trial is not an error: it is
// left out and listed in Damaged.
func Load(path string) (*Sweep, error) {
	dir := path
	if IsManifest(path) {
		dir = filepath.Dir(path)
	}

	manifest, err := loadManifest(dir)
	if err != nil {
		return nil, err
	}

	sweep := &Sweep{Manifest: manifest}
	for _, name := range trialFiles(dir) {
		trial, err := loadTrial(dir, name, manifest)
		if err != nil {
			sweep.Damaged = append(sweep.Damaged, fmt.Sprintf("%s (%v)", name, err))
			continue
		}
		sweep.Trials = append(sweep.Trials, trial)
	}
	return sweep, nil
}

func loadManifest(dir string) (manifest results.Manifest, err error) {
	if !HasSweep(dir) {
		return manifest, failure.Usagef("%s holds no %s; name a directory that `gorun sweep --out` wrote",
			dir, manifestFile)
	}

	path := filepath.Join(dir, manifestFile)
	if err := loadJSON(path, &manifest); err != nil {
		return manifest, failure.Usagef("%s: %w", path, err)
	}

	if len(manifest.Variants) == 0 || len(manifest.Cells) == 0 {
		return manifest, failure.Usagef("%s is not a sweep's manifest: it has no variants or no cells", path)
	}
	return manifest, nil
}

// trialFiles lists a sweep's trial files, relative to its directory.
func trialFiles(dir string) []string {
	entries, _ := os.ReadDir(filepath.Join(dir, trialsDir)) // a sweep that was killed early has none

	var names []string
	for _, entry := range entries {
		isHidden := strings.HasPrefix(entry.Name(), ".")
		if !isHidden && strings.HasSuffix(entry.Name(), ".json") {
			names = append(names, filepath.Join(trialsDir, entry.Name()))
		}
	}
	return names
}

func loadTrial(dir, name string, manifest results.Manifest) (trial results.Trial, err error) {
	if err := loadJSON(filepath.Join(dir, name), &trial); err != nil {
		return trial, err
	}

	knownCell := trial.Cell >= 0 && trial.Cell < len(manifest.Cells)
	knownVariant := trial.Variant >= 0 && trial.Variant < len(manifest.Variants)
	if !knownCell || !knownVariant || trialFile(trial) != name {
		return trial, errors.New("it is a copy, or is not of this sweep")
	}

	for _, values := range trial.Values {
		if len(values) == 0 || slices.Min(values) <= 0 {
			return trial, errors.New("its values are not positive")
		}
	}
	return trial, nil
}
