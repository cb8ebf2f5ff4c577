package units

import (
	"testing"
	"time"
)

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"4096": 4096, "010k": 10 << 10, "4g": 4 << 30, "4G": 4 << 30, "4Gi": 4 << 30, "4GB": 4 << 30, " 4 GiB\r": 4 << 30,
		"1.5g": 3 << 29, ".5m": 1 << 19, "1t": 1 << 40, "7b": 7, "0": 0,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%q: %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "g", "-1g", "1e3", "4x", "4gg", "1,5g", "0.5", "4i", "99999999999t"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q: %d", text, got)
		}
	}
	if got := FormatSize(3 << 29); got != "1.5 GiB" {
		t.Error(got)
	}
}

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{"10": 10 * time.Second, "0.3": 300 * time.Millisecond, "2 m": 2 * time.Minute, "1m30s": 90 * time.Second} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1s", "NaN", "inf", "1e99", "soon"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q: %v", text, got)
		}
	}
}
