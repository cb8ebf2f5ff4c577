// Package units reads and writes quantities as people type them.
package units

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ParseInt reads a decimal whole number; 010 is ten.
func ParseInt(text string) (int64, error) {
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%.40s is too large", text)
	} else if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return value, nil
}

// IntBetween returns a parser of whole numbers from low to high.
func IntBetween(low, high int) func(string) (int, error) {
	return func(text string) (int, error) {
		value, err := ParseInt(text)
		if err != nil || value < int64(low) || value > int64(high) {
			return 0, fmt.Errorf("%.40q is not a whole number from %d to %d", text, low, high)
		}
		return int(value), nil
	}
}

// ParseFloat reads a finite number.
func ParseFloat(text string) (float64, error) {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("%q is not a number", text)
	}
	return value, nil
}

// ParseBool reads true or false in their usual spellings.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// ParsePercent reads a number with or without a percent sign.
func ParsePercent(text string) (float64, error) {
	value, err := ParseFloat(strings.TrimSuffix(strings.TrimSpace(text), "%"))
	if err != nil {
		return 0, fmt.Errorf("%q is not a percentage", text)
	}
	return value, nil
}

const sizePrefixes = "kmgt"

var sizePattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*(?:([kmgt])i?)?b?$`)

// ParseSize reads bytes. As in HAMi, every suffix is a power of 1024: 4g, 4G, 4GB, 4Gi and 4GiB are the same.
func ParseSize(text string) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size; write it like 512m or 1.5g", text)
	}
	value, _ := strconv.ParseFloat(match[1], 64) // the pattern admits only numbers; overflow gives +Inf
	if match[2] != "" {
		value = math.Ldexp(value, 10*(1+strings.Index(sizePrefixes, match[2])))
	}
	if value > 1<<53 {
		return 0, fmt.Errorf("%.40s is too large", text)
	}
	if value > 0 && value < 1 {
		return 0, fmt.Errorf("%s is less than a byte; add a unit, as in 0.5g", text)
	}
	return int64(value), nil
}

// FormatSize writes bytes to at most two decimals, such as "1.5 GiB".
func FormatSize(bytes int64) string {
	value, unit := float64(bytes), "B"
	for _, prefix := range strings.ToUpper(sizePrefixes) {
		if value >= 1024 {
			value, unit = value/1024, string(prefix)+"iB"
		}
	}
	return strconv.FormatFloat(math.Round(value*100)/100, 'f', -1, 64) + " " + unit
}

// ParseDuration reads a span such as 500ms or 2m. A bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	spelt := strings.ReplaceAll(strings.TrimSpace(text), " ", "")
	if _, err := strconv.ParseFloat(spelt, 64); err == nil {
		spelt += "s"
	}
	duration, err := time.ParseDuration(spelt)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration; write it like 500ms, 10s or 2m", text)
	}
	return duration, nil
}

// ParseSpan reads a duration that must be more than zero and at most a year.
func ParseSpan(text string) (time.Duration, error) {
	span, err := ParseDuration(text)
	if err == nil && (span == 0 || span > 365*24*time.Hour) {
		err = fmt.Errorf("%s is out of range; give a time such as 10s", text)
	}
	return span, err
}

// Count writes a number with its noun, such as "1 rank" or "8 ranks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// FormatMicros writes microseconds to three digits, in the unit that suits them.
func FormatMicros(us float64) string {
	value, unit := us, "µs"
	switch size := math.Abs(us); {
	case size == 0:
		return "0"
	case size >= 999.5e3:
		value, unit = us/1e6, "s"
	case size >= 999.5:
		value, unit = us/1e3, "ms"
	case size < 0.9995:
		return fmt.Sprintf("%.0f ns", us*1e3)
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Log10(math.Abs(value)*1.0005))), 64) + " " + unit
}
