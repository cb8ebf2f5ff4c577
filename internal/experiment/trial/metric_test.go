package trial

import (
	"regexp"
	"strings"
	"testing"
)

var stepPattern = regexp.MustCompile(`step: (\S+) ms$`)

func TestTheLastMatchIsTheMetric(t *testing.T) {
	tests := []struct {
		name   string
		output string
		want   float64
	}{
		{"several lines", "step: 9 ms\nstep: 1.5 ms\ndone\n", 1.5},
		{"a progress bar", "step: 9 ms\rstep: 2e-1 ms\r\n", 0.2},
		{"colours", "step: \x1b[32m3\x1b[0m ms", 3},
		{"after a huge line", strings.Repeat("x", 5<<20) + "\nstep: 4 ms\n", 4},
	}

	for _, test := range tests {
		got, err := lastMetric(strings.NewReader(test.output), "--metric", stepPattern)
		if err != nil || got != test.want {
			t.Errorf("%s: got %v, %v; want %v", test.name, got, err, test.want)
		}
	}
}

func TestAMetricMustBeAPositiveNumber(t *testing.T) {
	for _, number := range []string{"1,234.5", "nan", "inf", "0", "-1"} {
		_, err := lastMetric(strings.NewReader("step: "+number+" ms\n"), "--metric", stepPattern)
		if err == nil || !strings.Contains(err.Error(), "not a positive number") {
			t.Errorf("%s: %v", number, err)
		}
	}

	_, err := lastMetric(strings.NewReader(""), "--metric", stepPattern)
	if err == nil || !strings.Contains(err.Error(), "matches no line") {
		t.Errorf("no output: %v", err)
	}
}
