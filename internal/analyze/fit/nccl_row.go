package fit

import (
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/gorun/gorun/units"
)

// A row of nccl-tests is
//
//	size count type [redop] [root] TIMING [TIMING] [timestamp]
//
// where the first timing is out of place, and the second in place. These are the widths of a timing.
const (
	plainColumns        = 4 // time algbw busbw #wrong
	sideWorkColumns     = 5 // time algbw busbw copybw #wrong
	perIterationColumns = 8 // time algbw busbw #wrong i_min i_max i_p99 i_cv%, under -I 1
)

// notChecked stands in the #wrong column of a run that does not check its results.
const notChecked = "N/A"

// rowFinder recognises a row by its size, count and type, behind any prefix.
type rowFinder struct {
	dataType *regexp.Regexp
	start    *regexp.Regexp
}

func newRowFinder() *rowFinder {
	const (
		dataType = `(?:u?int\d*|b?float\d*|half|double|char|fp?8_?e\dm\d|[bf]f?p?\d\d)`
		space    = `[\s\p{Zs}]`
	)

	return &rowFinder{
		dataType: regexp.MustCompile(`^` + dataType),
		start: regexp.MustCompile(
			`(?:^|[:\]>)}]|` + space + `)(\d+)` + space + `+(\d+)` + space + `+(` + dataType + `)`),
	}
}

// rowText is a row as cells.
type rowText struct {
	line                  int
	size, count, dataType string
	cells                 []string // after the type
}

// find returns the row that starts on a line, or nil.
func (f *rowFinder) find(line string, number int) *rowText {
	if !f.hasCountAndType(strings.Fields(line)) {
		return nil
	}

	match := f.start.FindStringSubmatchIndex(line)
	if match == nil {
		return nil
	}

	group := func(n int) string { return line[match[2*n]:match[2*n+1]] }

	prefix := strings.TrimSpace(line[:match[2]])
	rest := withoutPrefix(line[match[1]:], prefix)

	if continuesWord := rest != "" && isWordByte(rest[0]); continuesWord { // as in "2 4 interfaces"
		return nil
	}

	return &rowText{line: number, size: group(1), count: group(2), dataType: group(3), cells: strings.Fields(rest)}
}

// hasCountAndType is a quick test that spares most lines the full pattern.
func (f *rowFinder) hasCountAndType(cells []string) bool {
	for i := 2; i < len(cells); i++ {
		if isWhole(cells[i-1]) && f.dataType.MatchString(cells[i]) {
			return true
		}
	}

	return false
}

// continueWith adds a line's timings to a row that lacks some, and reports whether it did.
func (row *rowText) continueWith(line string, timingColumns int) bool {
	if timingColumns == 0 {
		timingColumns = perIterationColumns
	}

	_, numbers := row.splitCells()
	if len(numbers) >= 2*timingColumns {
		return false
	}

	more := trailingNumbers(withoutTimestamp(strings.Fields(line)))
	if len(more) < plainColumns {
		return false
	}

	row.cells = append(row.cells, more...)

	return true
}

// splitCells returns the redop, if the layout has one, and the cells after it, up to the first that is no number.
func (row *rowText) splitCells() (reduction string, numbers []string) {
	numbers = row.cells
	if len(numbers) > 0 && !isNumber(numbers[0]) {
		reduction = reductionName(numbers[0])
		numbers = numbers[1:]
	}

	if end := slices.IndexFunc(numbers, func(cell string) bool { return !isNumber(cell) }); end >= 0 {
		numbers = numbers[:end]
	}

	return reduction, numbers
}

// parse reads the cells. The header gives timingColumns; if it is 0, the number of cells does.
func (row *rowText) parse(timingColumns int) printedRow {
	reduction, numbers := row.splitCells()

	parsed := printedRow{line: row.line, dataType: row.dataType, reduction: reduction}
	parsed.size, _ = units.ParseFloat(row.size) // both are all digits
	parsed.count, _ = units.ParseFloat(row.count)

	if startsWithRoot(numbers, parsed.size) {
		parsed.hasRoot = !strings.HasPrefix(numbers[0], "-")
		numbers = numbers[1:]
	}

	if timingColumns < plainColumns {
		timingColumns = inferTimingColumns(len(numbers))
	}

	split := min(timingColumns, len(numbers))
	parsed.outOfPlace = parseTiming(numbers[:split], timingColumns)
	parsed.inPlace = parseTiming(numbers[split:], timingColumns)

	return parsed
}

// startsWithRoot tells a root from a time, which older layouts have in its place, and which may be whole too.
func startsWithRoot(numbers []string, size float64) bool {
	if len(numbers) == 0 || !isWhole(strings.TrimPrefix(numbers[0], "-")) {
		return false
	}

	asTime := parseTiming(numbers, plainColumns).agreesWith(size, microseconds)
	asRoot := parseTiming(numbers[1:], plainColumns).agreesWith(size, microseconds)

	if asTime && asRoot {
		return len(numbers)%2 == 1 // the two timings together have an even number of cells
	}

	return !asTime
}

func inferTimingColumns(cells int) int {
	switch cells {
	case 2 * perIterationColumns:
		return perIterationColumns
	case 2 * sideWorkColumns:
		return sideWorkColumns
	default:
		return plainColumns
	}
}

// parseTiming returns the zero timing unless the cells start with a time and two bandwidths.
func parseTiming(cells []string, columns int) timing {
	var m timing

	for i, field := range []*float64{&m.time, &m.algorithmGBps, &m.busGBps} {
		if i == len(cells) || cells[i] == notChecked {
			return timing{}
		}

		*field, _ = units.ParseFloat(cells[i]) // the cells are numbers
	}

	m.rounding = relativeRounding(cells[0]) + relativeRounding(cells[1])

	wrongColumn := plainColumns - 1
	if columns == sideWorkColumns {
		wrongColumn = sideWorkColumns - 1
	}

	if wrongColumn < len(cells) {
		m.isUnchecked = cells[wrongColumn] == notChecked
		m.isWrong = isWrongCount(cells[wrongColumn])
	}

	return m
}

// relativeRounding bounds the error of a number that has few digits: one too wide for its column, which nccl-tests
// prints as 1e+06, or a time of 0.05.
func relativeRounding(cell string) float64 {
	mantissa, _, _ := strings.Cut(cell, "e")
	if mantissa == cell && !strings.Contains(cell, ".") {
		return 0
	}

	digits, err := units.ParseFloat(strings.Replace(mantissa, ".", "", 1))
	if err != nil || digits < 1 {
		return 0
	}

	return 0.5 / (math.Floor(digits) - 0.5)
}

// isWrongCount reports whether a #wrong cell counts any element. Older layouts have the largest error there, such
// as 2e-07, which is no fault. A count is whole, or from a million up has an exponent.
func isWrongCount(cell string) bool {
	const leastWithExponent = 1e6

	value, err := units.ParseFloat(cell)

	return err == nil && value > 0 && (isWhole(cell) || value >= leastWithExponent)
}

// withoutTimestamp removes the date and the time that end a row under -S 1.
func withoutTimestamp(cells []string) []string {
	n := len(cells)
	if n >= 2 && strings.Count(cells[n-2], "-") == 2 && strings.Count(cells[n-1], ":") == 2 {
		return cells[:n-2]
	}

	return cells
}

func trailingNumbers(cells []string) []string {
	first := len(cells)
	for first > 0 && isNumber(cells[first-1]) {
		first--
	}

	return cells[first:]
}

func isNumber(cell string) bool {
	_, err := units.ParseFloat(cell)

	return err == nil || cell == notChecked
}

func isWhole(cell string) bool {
	return strings.Trim(cell, "0123456789") == ""
}

func isWordByte(c byte) bool {
	return isDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')
}
