package trial

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"
	"sync"

	"github.com/gorun/gorun/units"
)

// maxMetricLine is where a longer line of output is cut.
const maxMetricLine = 1 << 20

const escapeCharacter = "\x1b"

var terminalEscapes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`) })

// ParseMetric reads --metric: a regular expression with at most one group, which holds the number.
func ParseMetric(text string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}

	if text == "" || pattern.NumSubexp() > 1 {
		return nil, errors.New(
			`it needs one group, round the number, as in 'step: ([\d.]+) ms'; write other groups as (?:...)`)
	}

	return pattern, nil
}

// MetricInFile reads a metric from a whole log. Errors name the flag that gave the pattern.
func MetricInFile(log io.ReaderAt, flag string, pattern *regexp.Regexp) (float64, error) {
	return lastMetric(io.NewSectionReader(log, 0, math.MaxInt64), flag, pattern)
}

// lastMetric returns the number in the pattern's last match: its group, or else the whole match.
func lastMetric(output io.Reader, flag string, pattern *regexp.Regexp) (float64, error) {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, 2*maxMetricLine)
	lines.Split(splitOutputLines)

	var lastMatch []string

	for lines.Scan() {
		line := withoutEscapes(lines.Text())
		if matches := pattern.FindAllStringSubmatch(line, -1); len(matches) > 0 {
			lastMatch = matches[len(matches)-1]
		}
	}

	if err := lines.Err(); err != nil {
		return 0, err
	}

	if lastMatch == nil {
		return 0, fmt.Errorf("%s %s matches no line of its output", flag, pattern)
	}

	number := lastMatch[pattern.NumSubexp()]

	value, err := units.ParseFloat(number)
	if err != nil || value <= 0 {
		return 0, fmt.Errorf(
			"%s found %.40q, which is not a positive number with a decimal point and no commas", flag, number)
	}

	return value, nil
}

func withoutEscapes(line string) string {
	if !strings.Contains(line, escapeCharacter) {
		return line
	}

	return terminalEscapes().ReplaceAllString(line, "")
}

// splitOutputLines is a [bufio.SplitFunc]. It also ends a line at a carriage return, as progress
// bars do, and cuts a line that is too long.
func splitOutputLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
		return end + 1, data[:end], nil
	}

	isLastLine := atEOF && len(data) > 0
	if isLastLine || len(data) >= maxMetricLine {
		return len(data), data, nil
	}

	return 0, nil, nil
}
