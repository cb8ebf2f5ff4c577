package sweep

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/gorun/gorun/units"
)

const maxMetricLine = 1 << 20

var colours = regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`)

func parseMetric(text string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(text)
	if err == nil && (text == "" || pattern.NumSubexp() > 1) {
		err = errors.New(`it needs one group, round the number, as in 'step: ([\d.]+) ms'; write other groups as (?:...)`)
	}
	return pattern, err
}

// lastMetric returns the number in the pattern's last match: its group, or else all of it.
func lastMetric(output io.Reader, pattern *regexp.Regexp) (float64, error) {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 2*maxMetricLine)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		if end := bytes.IndexAny(data, "\r\n"); end >= 0 { // a progress bar ends its lines with CR
			return end + 1, data[:end], nil
		} else if len(data) >= maxMetricLine || (atEOF && len(data) > 0) {
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	var last *string
	for lines.Scan() {
		line := lines.Text()
		if bytes.IndexByte(lines.Bytes(), 0x1b) >= 0 {
			line = colours.ReplaceAllString(line, "")
		}
		if matches := pattern.FindAllStringSubmatch(line, -1); len(matches) > 0 {
			last = &matches[len(matches)-1][pattern.NumSubexp()]
		}
	}
	if lines.Err() != nil {
		return 0, lines.Err()
	} else if last == nil {
		return 0, fmt.Errorf("--metric %s matches no line of its output", pattern)
	}
	value, err := units.ParseFloat(*last)
	if err != nil || value <= 0 {
		return 0, fmt.Errorf("--metric found %.40q, which is not a positive number with a decimal point and no commas", *last)
	}
	return value, nil
}
