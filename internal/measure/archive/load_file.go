package archive

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/measure/results"
)

const (
	// MaxPairings is the size of the largest isolation matrix.
	MaxPairings = 100_000

	// maxFileBytes is far more than a trial of 4096 ranks takes.
	maxFileBytes = 256 << 20

	byteOrderMark = "\uFEFF"
)

// LoadFile reads what `gorun isolate --out` or `gorun hunt --out` wrote, as a [*results.Isolation] or a
// [*results.Hunt]. It returns nil and no error for a path that is for [Load] to judge: a directory, a sweep's
// manifest, or one that does not exist.
func LoadFile(path string) (any, error) {
	info, err := os.Stat(path)
	if err != nil || info.IsDir() || IsManifest(path) {
		return nil, nil
	}

	// The kind comes first: the files share field names, so one read as another fails with a puzzling error.
	var kind struct{ Victims, Searched []json.RawMessage }
	if err := loadJSON(path, &kind); err != nil {
		return nil, failure.Usagef("%s: %w", path, err)
	}

	switch {
	case len(kind.Victims) > 0:
		return loadChecked(path, checkIsolation)
	case len(kind.Searched) > 0:
		return loadChecked(path, checkHunt)
	default:
		return nil, failure.Usagef(
			"%s is not what `gorun isolate --out` or `gorun hunt --out` writes; for a sweep, name its directory", path)
	}
}

func loadChecked[T any](path string, check func(path string, loaded *T) error) (any, error) {
	loaded := new(T)
	if err := loadJSON(path, loaded); err != nil {
		return nil, failure.Usagef("%s: %w", path, err)
	}
	return loaded, check(path, loaded)
}

func checkIsolation(path string, isolation *results.Isolation) error {
	columns := 1 + len(isolation.Neighbours) // the first is the victim alone
	pairings := float64(len(isolation.Variants)) * float64(len(isolation.Victims)) * float64(columns)
	if pairings > MaxPairings {
		return failure.Usagef("%s has %.0f pairings, over the limit of %d", path, pairings, MaxPairings)
	}

	for i, pairing := range isolation.Pairings {
		hasP99 := isolation.MeasuresP99(pairing.Victim)
		isolation.Pairings[i].P99.Unmeasured = !hasP99

		hasFigures := pairing.Throughput.Fraction > 0 && (pairing.P99.Fraction > 0 || !hasP99)
		if !hasFigures && pairing.StarvedRounds == 0 {
			return missingFigure(path, fmt.Sprintf(".pairings[%d]", i), "kept")
		}
	}

	for _, check := range isolation.Promises {
		if check.Limit != "memory" && check.Limit != "compute" {
			return fmt.Errorf("%s: %w", path, suggest.Unknown("limit", check.Limit, []string{"memory", "compute"}))
		}
	}
	return nil
}

func checkHunt(path string, hunt *results.Hunt) error {
	for i, finding := range hunt.Findings {
		if finding.Ratio <= 0 {
			return missingFigure(path, fmt.Sprintf(".findings[%d]", i), "ratio")
		}
	}
	return nil
}

// missingFigure is the error for a measurement that is absent, and would otherwise be reported as zero.
func missingFigure(path, object, field string) error {
	return failure.Usagef("%s: %s has no positive %q; use the file as gorun wrote it", path, object, field)
}

// loadJSON reads one of gorun's JSON documents into target, after checking its size and schema.
func loadJSON(path string, target any) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return fmt.Errorf("it is not a regular file of at most %d MiB", maxFileBytes>>20)
	}

	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	text = bytes.TrimPrefix(text, []byte(byteOrderMark))

	if err := checkSchema(text); err != nil {
		return err
	}
	return results.Decode(text, target)
}

func checkSchema(text []byte) error {
	var header struct{ Schema *int }
	if err := json.Unmarshal(text, &header); err != nil {
		return fmt.Errorf("it is not the JSON that gorun wrote: %w", err)
	}

	if header.Schema == nil {
		return fmt.Errorf("it is not the JSON that gorun wrote: it has no %q", "schema")
	}
	if *header.Schema != results.Schema {
		return fmt.Errorf("its schema is %d, and this gorun reads %d; use the gorun that wrote it, or a newer one",
			*header.Schema, results.Schema)
	}
	return nil
}
