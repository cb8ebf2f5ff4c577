package units

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const year = 365 * 24 * time.Hour

// ParseDuration reads a duration of zero or more, such as 500ms or 2m. A bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	compact := strings.ReplaceAll(strings.TrimSpace(text), " ", "")
	if _, err := strconv.ParseFloat(compact, 64); err == nil {
		compact += "s"
	}

	duration, err := time.ParseDuration(compact)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration; write it like 500ms, 10s or 2m", text)
	}

	return duration, nil
}

// ParseSpan reads a duration that must be more than zero and at most a year, such as a time limit.
func ParseSpan(text string) (time.Duration, error) {
	duration, err := ParseDuration(text)
	if err != nil {
		return 0, err
	}

	if duration == 0 || duration > year {
		return 0, fmt.Errorf("%s is out of range; give a time such as 10s", text)
	}

	return duration, nil
}

// FormatMicros writes a time in microseconds to three digits, in the unit that suits it: "1.50 ms".
func FormatMicros(micros float64) string {
	// A value from this fraction of a unit upwards rounds to 1.00 of it.
	const roundsToOne = 0.9995

	switch size := math.Abs(micros); {
	case size == 0:
		return "0"
	case size >= roundsToOne*1e6:
		return threeDigits(micros/1e6) + " s"
	case size >= roundsToOne*1e3:
		return threeDigits(micros/1e3) + " ms"
	case size >= roundsToOne:
		return threeDigits(micros) + " µs"
	default:
		return fmt.Sprintf("%.0f ns", micros*1e3)
	}
}

// threeDigits writes a value of about 1 or more with three significant digits, or all of its whole ones.
func threeDigits(value float64) string {
	// Rounding may add a digit before the point: 9.996 is "10.0", not "10.00".
	const roundingMargin = 1.0005

	wholeDigits := 1 + int(math.Log10(math.Abs(value)*roundingMargin))

	return strconv.FormatFloat(value, 'f', max(0, 3-wholeDigits), 64)
}
