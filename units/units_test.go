package units

import (
	"testing"
	"time"
)

// checkParser tests that a parser reads each valid text as its value, and refuses each invalid one.
func checkParser[T comparable](t *testing.T, parse func(string) (T, error), valid map[string]T, invalid ...string) {
	t.Helper()

	for text, want := range valid {
		if got, err := parse(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}

	for _, text := range invalid {
		if got, err := parse(text); err == nil {
			t.Errorf("%q: got %v, want an error", text, got)
		}
	}
}

func TestIntBetween(t *testing.T) {
	checkParser(t, IntBetween(1, 10), map[string]int{"1": 1, " 010 ": 10}, "", "0", "11", "0x2", "1.0")
}

func TestParsePercent(t *testing.T) {
	checkParser(t, ParsePercent, map[string]float64{"50": 50, "2.5 %": 2.5}, "", "%", "NaN", "inf%")
}

func TestParseSize(t *testing.T) {
	valid := map[string]int64{
		"0":        0,
		"7b":       7,
		"4096":     4096,
		"010k":     10 << 10,
		".5m":      1 << 19,
		"1.5g":     3 << 29,
		"4g":       4 << 30,
		"4G":       4 << 30,
		"4Gi":      4 << 30,
		"4GB":      4 << 30,
		" 4 GiB\r": 4 << 30,
		"1t":       1 << 40,
	}

	checkParser(t, ParseSize, valid, "", "g", "-1g", "1e3", "4x", "4gg", "1,5g", "0.5", "4i", "99999999999t")
}

func TestParseDuration(t *testing.T) {
	valid := map[string]time.Duration{
		"0":     0,
		"0.3":   300 * time.Millisecond,
		"10":    10 * time.Second,
		"1m30s": 90 * time.Second,
		"2 m":   2 * time.Minute,
	}

	checkParser(t, ParseDuration, valid, "", "-1s", "NaN", "inf", "1e99", "soon")
}

func TestParseSpan(t *testing.T) {
	checkParser(t, ParseSpan, map[string]time.Duration{"1ms": time.Millisecond}, "0", "9000h")
}

func TestFormatSize(t *testing.T) {
	for bytes, want := range map[int64]string{0: "0 B", 1023: "1023 B", 3 << 29: "1.5 GiB", 1 << 50: "1024 TiB"} {
		if got := FormatSize(bytes); got != want {
			t.Errorf("FormatSize(%d) = %q, want %q", bytes, got, want)
		}
	}
}

func TestFormatMicros(t *testing.T) {
	examples := map[float64]string{
		0:      "0",
		0.25:   "250 ns",
		9.996:  "10.0 µs",
		999.6:  "1.00 ms",
		-1500:  "-1.50 ms",
		1234e6: "1234 s",
	}

	for micros, want := range examples {
		if got := FormatMicros(micros); got != want {
			t.Errorf("FormatMicros(%v) = %q, want %q", micros, got, want)
		}
	}
}
