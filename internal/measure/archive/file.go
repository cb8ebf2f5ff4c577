package archive

import (
	"fmt"
	"os"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
)

// MaxPairings is the largest matrix of an isolation test.
const MaxPairings = 100_000

// LoadFile reads what `gorun isolate --out` or `gorun hunt --out` wrote, as a [*results.Isolation] or
// a [*results.Hunt]. It returns neither a result nor an error for a path that could only be a sweep's.
func LoadFile(path string) (any, error) {
	if info, err := os.Stat(path); err != nil || info.IsDir() || IsManifest(path) {
		return nil, nil
	}
	var isolation results.Isolation
	var hunt results.Hunt
	if err := load(path, &isolation); err != nil {
		return nil, failure.Usagef("%s: %w", path, err)
	} else if len(isolation.Victims) > 0 {
		return &isolation, checkIsolation(path, &isolation)
	} else if err := load(path, &hunt); err != nil {
		return nil, failure.Usagef("%s: %w", path, err)
	} else if len(hunt.Searched) > 0 {
		return &hunt, nil
	}
	return nil, failure.Usagef("%s is not what `gorun isolate --out` or `gorun hunt --out` writes; for a sweep, name its directory", path)
}

func checkIsolation(path string, isolation *results.Isolation) error {
	if cells := float64(len(isolation.Variants)) * float64(len(isolation.Victims)) * float64(1+len(isolation.Neighbours)); cells > MaxPairings {
		return failure.Usagef("%s has %.0f pairings, over the limit of %d", path, cells, MaxPairings)
	}
	for _, promise := range isolation.Promises {
		if promise.Limit != "memory" && promise.Limit != "compute" {
			return fmt.Errorf("%s: %w", path, failure.Unknown("limit", promise.Limit, []string{"memory", "compute"}))
		}
	}
	return nil
}
