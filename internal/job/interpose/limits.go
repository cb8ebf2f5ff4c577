package interpose

import (
	"errors"
	"fmt"

	"github.com/gorun/gorun/units"
)

// Limits are what an interposer is asked to keep, for the whole job on each GPU. Zero is none.
type Limits struct {
	MemoryBytes    int64 `json:"memory_bytes,omitempty"`
	ComputePercent int   `json:"compute_percent,omitempty"`
}

// ParseMemory reads a memory cap.
func ParseMemory(text string) (int64, error) {
	bytes, err := units.ParseSize(text)
	if err == nil && bytes == 0 {
		err = errors.New("a cap of 0 allows nothing; leave it out for no cap")
	}
	return bytes, err
}

// ParseCompute reads a share of GPU time.
func ParseCompute(text string) (int, error) {
	percent, err := units.ParsePercent(text)
	if err != nil || percent < 1 || percent > 100 || percent != float64(int(percent)) {
		return 0, fmt.Errorf("%q is not a whole percentage from 1 to 100", text)
	}
	return int(percent), nil
}
