package trace

import (
	"math"
	"strconv"
)

// In microseconds: a start before the year 2096, so that sums fit in nanoseconds, and a duration under a week.
const (
	latestStart     = 4e15
	longestDuration = 7 * 24 * 3600e6
)

// parseWhole reads a whole number that is not negative, or gives -1.
func parseWhole(text []byte) (int64, bool) {
	if len(text) == 0 {
		return -1, false
	}
	if value, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return max(value, -1), value >= 0
	}
	if value, err := strconv.ParseFloat(string(text), 64); err == nil && value >= 0 && value < 1<<53 && value == math.Trunc(value) {
		return int64(value), true // 7.0, as pandas writes it
	}
	return -1, false
}

// parseNanoseconds reads microseconds exactly. A float64 would not do: near today's date it steps by 250 ns.
func parseNanoseconds(text []byte) (int64, bool) {
	var whole, fraction int64
	at := 0
	for ; at < len(text) && text[at]-'0' < 10 && whole < latestStart; at++ {
		whole = 10*whole + int64(text[at]-'0')
	}
	if at < len(text) && text[at] == '.' {
		at++
		for scale := int64(1000); at < len(text) && text[at]-'0' < 10; at, scale = at+1, scale/10 {
			fraction += scale * int64(text[at]-'0')
		}
	}
	if at == len(text) && at > 0 && whole < latestStart {
		return 1000*whole + (fraction+5)/10, true
	}
	value, err := strconv.ParseFloat(string(text), 64) // a sign or an exponent
	integer, rest := math.Modf(value)
	return 1000*int64(integer) + int64(math.Round(1000*rest)), err == nil && math.Abs(value) < latestStart
}

func parseSpan(startText, durationText []byte, roundUS bool) (span, bool) {
	start, hasStart := parseNanoseconds(startText)
	duration, hasDuration := parseNanoseconds(durationText)
	if !hasStart || !hasDuration || duration < 0 || duration > 1000*longestDuration {
		return span{}, false
	} else if !roundUS {
		return span{start, start + duration}, true
	}
	// To agree with HTA this must err as its float64 does. An event inside one microsecond ends before it starts, as there.
	startUS, _ := strconv.ParseFloat(string(startText), 64)
	durationUS, _ := strconv.ParseFloat(string(durationText), 64)
	return span{1000 * int64(math.Ceil(startUS)), 1000 * int64(math.Floor(startUS+durationUS))}, true
}
