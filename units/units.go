// Package units reads and writes quantities as people type them: numbers, sizes and durations.
//
// Every parser ignores surrounding spaces, and its error quotes the text and shows a valid form.
// The caller adds the name of the flag or field.
package units

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// ParseInt reads a decimal whole number. Unlike Go's flag package, it reads 010 as ten.
func ParseInt(text string) (int64, error) {
	value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%.40s is too large", text)
	}

	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}

	return value, nil
}

// IntBetween returns a parser of whole numbers from low to high, both included.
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
	default:
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
}

// ParsePercent reads a number with or without a percent sign: both 50 and 50% give 50.
func ParsePercent(text string) (float64, error) {
	number := strings.TrimSuffix(strings.TrimSpace(text), "%")

	value, err := ParseFloat(number)
	if err != nil {
		return 0, fmt.Errorf("%q is not a percentage", text)
	}

	return value, nil
}

// Count writes a number with its noun, such as "1 rank" or "8 ranks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}

	return strconv.Itoa(n) + " " + noun
}
