package trace

import (
	"math"
	"strconv"
	"time"
)

const (
	nanosPerMicro = 1000
	// maxStartUS is in the year 2096, which leaves room for sums of nanoseconds in an int64.
	maxStartUS  = 4e15
	maxDuration = 7 * 24 * time.Hour
)

// parseWhole reads a whole number that is not negative. It returns -1 and false for anything else.
func parseWhole(text []byte) (int64, bool) {
	const maxExactFloat = 1 << 53

	if len(text) == 0 {
		return -1, false
	}

	if value, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return max(value, -1), value >= 0
	}

	// pandas writes 7 as 7.0.
	value, err := strconv.ParseFloat(string(text), 64)
	if err != nil || value < 0 || value >= maxExactFloat || value != math.Trunc(value) {
		return -1, false
	}

	return int64(value), true
}

// parseMicros converts microseconds to nanoseconds. It reads a plain decimal exactly, which a float64 cannot:
// near today's date, one steps by 250 ns.
func parseMicros(text []byte) (nanoseconds int64, ok bool) {
	var whole, tenthsOfNanos int64

	at := 0
	for ; at < len(text) && isDigit(text[at]) && whole < maxStartUS; at++ {
		whole = 10*whole + int64(text[at]-'0')
	}

	if at < len(text) && text[at] == '.' {
		placeValue := int64(nanosPerMicro)

		for at++; at < len(text) && isDigit(text[at]); at++ {
			tenthsOfNanos += placeValue * int64(text[at]-'0')
			placeValue /= 10
		}
	}

	if isPlain := at > 0 && at == len(text) && whole < maxStartUS; !isPlain {
		return parseMicrosAsFloat(text)
	}

	return nanosPerMicro*whole + (tenthsOfNanos+5)/10, true
}

// parseMicrosAsFloat reads a number that has a sign or an exponent.
func parseMicrosAsFloat(text []byte) (nanoseconds int64, ok bool) {
	value, err := strconv.ParseFloat(string(text), 64)
	if err != nil || math.IsNaN(value) || math.Abs(value) >= maxStartUS {
		return 0, false
	}

	whole, fraction := math.Modf(value)

	return nanosPerMicro*int64(whole) + int64(math.Round(nanosPerMicro*fraction)), true
}

// parseSpan reads an event's "ts" and "dur". It returns false if they cannot be true.
func parseSpan(startText, durationText []byte, roundUS bool) (span, bool) {
	start, hasStart := parseMicros(startText)
	duration, hasDuration := parseMicros(durationText)

	if !hasStart || !hasDuration || duration < 0 || duration > int64(maxDuration) {
		return span{}, false
	}

	if roundUS {
		return roundLikeHTA(startText, durationText), true
	}

	return span{start, start + duration}, true
}

// roundLikeHTA rounds the start up and the end down. To agree with HTA it uses float64 as HTA does, and lets an
// event that lies within one microsecond end before it starts.
func roundLikeHTA(startText, durationText []byte) span {
	start, _ := strconv.ParseFloat(string(startText), 64) // both have been checked
	duration, _ := strconv.ParseFloat(string(durationText), 64)

	return span{nanosPerMicro * int64(math.Ceil(start)), nanosPerMicro * int64(math.Floor(start+duration))}
}
