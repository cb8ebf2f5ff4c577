package interpose

import (
	"errors"
	"fmt"
	"math"

	"github.com/gorun/gorun/units"
)

// Limits are what an interposer is asked to enforce, for the whole job on each GPU. Zero is no limit.
type Limits struct {
	MemoryBytes    int64 `json:"memory_bytes,omitempty"`
	ComputePercent int   `json:"compute_percent,omitempty"`
}

// ParseMemory reads a memory cap.
func ParseMemory(text string) (int64, error) {
	bytes, err := units.ParseSize(text)
	if err != nil {
		return 0, err
	}

	if bytes == 0 {
		return 0, errors.New("a cap of 0 allows nothing; leave it out for no cap")
	}

	return bytes, nil
}

// ParseCompute reads a share of GPU time.
func ParseCompute(text string) (int, error) {
	percent, err := units.ParsePercent(text)

	isValid := err == nil && percent >= 1 && percent <= 100 && percent == math.Trunc(percent)
	if !isValid {
		return 0, fmt.Errorf("%q is not a whole percentage from 1 to 100", text)
	}

	return int(percent), nil
}
