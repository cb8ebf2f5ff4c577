package interpose

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/units"
)

const mebibyte = 1 << 20

// priorities are in the order in which CUDA_TASK_PRIORITY numbers them.
var priorities = []string{plugins.PriorityHigh, plugins.PriorityNormal, plugins.PriorityLow}

// Limits are what an interposer is asked to enforce, for the whole job on each GPU. Zero is no limit.
type Limits struct {
	Memory
	ComputePercent int

	results.Sharing
}

// Memory is a cap on GPU memory.
type Memory struct {
	MemoryBytes int64
	// MemoryPercent, if not zero, is the cap as a part of the GPU. [Memory.On] turns it into bytes.
	MemoryPercent float64
}

// ParseMemory reads a memory cap: a size, or a percentage of the GPU.
func ParseMemory(text string) (Memory, error) {
	if strings.HasSuffix(strings.TrimSpace(text), "%") {
		percent, err := units.ParsePercent(text)
		if err != nil || percent <= 0 || percent > 100 {
			return Memory{}, fmt.Errorf("%q is not a percentage above 0 and up to 100", text)
		}

		return Memory{MemoryPercent: percent}, nil
	}

	bytes, err := units.ParseSize(text)

	switch {
	case err != nil:
		return Memory{}, err
	case bytes == 0:
		return Memory{}, errors.New("a cap of 0 allows nothing; leave it out for no cap")
	case bytes < mebibyte:
		return Memory{}, fmt.Errorf("%s is %d bytes, and the smallest cap is 1 MiB; write it like 4096m, 4g or 50%%",
			strings.TrimSpace(text), bytes)
	default:
		return Memory{MemoryBytes: bytes}, nil
	}
}

// On returns the cap on a GPU of this size. A percentage is rounded down to whole mebibytes, but never to none.
func (m Memory) On(gpuBytes int64) Memory {
	if m.MemoryPercent != 0 {
		mebibytes := int64(float64(gpuBytes) * m.MemoryPercent / 100 / mebibyte)
		m.MemoryBytes = max(1, mebibytes) * mebibyte
	}

	return m
}

// AsAsked returns the cap as the user gave it, which is the same on nodes whose GPUs differ.
func (m Memory) AsAsked() string {
	if m.MemoryPercent != 0 {
		return fmt.Sprintf("%g%%", m.MemoryPercent)
	}

	return strconv.FormatInt(m.MemoryBytes, 10)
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

// ParsePriority reads a priority, by its name or by its number in CUDA_TASK_PRIORITY, and returns its name.
func ParsePriority(text string) (string, error) {
	word := strings.ToLower(strings.TrimSpace(text))

	for number, name := range priorities {
		if word == name || word == strconv.Itoa(number) {
			return name, nil
		}
	}

	return "", fmt.Errorf("%.40q is not a priority; give high, normal or low", text)
}

// Outranks reports whether a job with these limits has a higher priority than one with the others.
func (l Limits) Outranks(other Limits) bool {
	rank := func(limits Limits) int {
		return slices.Index(priorities, cmp.Or(limits.Priority, plugins.PriorityNormal))
	}

	return rank(l) < rank(other)
}

// Features lists what an interposer must have declared in order to take these limits.
func (l Limits) Features() []string {
	var features []string

	if l.Priority != "" {
		features = append(features, plugins.FeaturePriority)
	}

	if l.Burst {
		features = append(features, plugins.FeatureBurst)
	}

	if l.Swap {
		features = append(features, plugins.FeatureSwap)
	}

	return features
}

// MissingFlags returns the flags that were given, and whose features an interposer has not declared.
func (l Limits) MissingFlags(declared []string) []string {
	var flags []string

	for _, feature := range l.Features() {
		if !slices.Contains(declared, feature) {
			flags = append(flags, "--gpu-"+feature)
		}
	}

	return flags
}
