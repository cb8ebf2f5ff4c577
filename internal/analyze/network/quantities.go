package network

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/gorun/gorun/units"
)

// Bandwidth is in bytes per microsecond, in one direction. A file writes it as 48.9GB/s or 400Gb/s.
type Bandwidth float64

const gigabytesPerSecond Bandwidth = 1000

func (b Bandwidth) timeFor(bytes float64) float64 { return bytes / float64(b) }

func (b Bandwidth) String() string { return fourDigits(float64(b/gigabytesPerSecond)) + "GB/s" }

// MarshalYAML implements [yaml.Marshaler].
func (b Bandwidth) MarshalYAML() (any, error) { return b.String(), nil }

// UnmarshalYAML implements [yaml.Unmarshaler]. The unit's case matters, since it tells bits from bytes.
func (b *Bandwidth) UnmarshalYAML(node *yaml.Node) error {
	const (
		gigabits = gigabytesPerSecond / 8
		lowest   = 1e-3 * gigabytesPerSecond
		highest  = 1e6 * gigabytesPerSecond
	)

	for suffix, unit := range map[string]Bandwidth{"GB/s": gigabytesPerSecond, "Gb/s": gigabits, "Gbps": gigabits} {
		number, hasSuffix := strings.CutSuffix(node.Value, suffix)
		value, err := units.ParseFloat(strings.TrimSpace(number))
		*b = Bandwidth(value) * unit

		if hasSuffix && err == nil && *b >= lowest && *b <= highest {
			return nil
		}
	}

	return fmt.Errorf("line %d: %.40q is not a bandwidth, such as 48.9GB/s or 400Gb/s", node.Line, node.Value)
}

// Latency is in microseconds. A file writes it as 5.2us.
type Latency float64

func (l Latency) String() string { return fourDigits(float64(l)) + "us" }

// MarshalYAML implements [yaml.Marshaler].
func (l Latency) MarshalYAML() (any, error) { return l.String(), nil }

// UnmarshalYAML implements [yaml.Unmarshaler].
func (l *Latency) UnmarshalYAML(node *yaml.Node) error {
	duration, err := time.ParseDuration(strings.ReplaceAll(node.Value, " ", ""))
	if err != nil || duration <= 0 || duration > time.Second {
		return fmt.Errorf("line %d: %.40q is not a latency from 1ns to 1s, such as 5us", node.Line, node.Value)
	}

	*l = Latency(duration) / Latency(time.Microsecond)

	return nil
}

// Bytes is a size. A file writes it in bytes, or as 80GiB.
type Bytes int64

// UnmarshalYAML implements [yaml.Unmarshaler].
func (b *Bytes) UnmarshalYAML(node *yaml.Node) error {
	size, err := units.ParseSize(node.Value)
	if err != nil || size < 1 {
		return fmt.Errorf("line %d: %.40q is not a size, such as 33554432 or 80GiB", node.Line, node.Value)
	}

	*b = Bytes(size)

	return nil
}

// Memory is a size that a file gives in MiB, as nvidia-smi does.
type Memory struct {
	Bytes
}

// MarshalYAML implements [yaml.Marshaler].
func (m Memory) MarshalYAML() (any, error) { return fmt.Sprintf("%dMiB", m.Bytes>>20), nil }

// IsZero implements [yaml.IsZeroer].
func (m Memory) IsZero() bool { return m.Bytes == 0 }

// fourDigits rounds a number, and writes it without an exponent.
func fourDigits(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 4, 64), 64)

	return strconv.FormatFloat(rounded, 'f', -1, 64)
}
