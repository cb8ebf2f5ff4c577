package fit

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/units"
)

// logReader reads nccl-tests' output, with whatever a launcher, NCCL's log and a paste have mixed into it.
type logReader struct {
	colour, ncclMessage, gluedCell, dataType, size, heading, program, rank *regexp.Regexp

	tables []*table
	// next gathers what is said before a table's first row, and open says that rows still go to the last table.
	next table
	open bool
	// row is the cells from the size on, kept until the next row since a log message can break a row in two.
	row     []string
	rowLine int
	// unreadable is the lines of the rows that were left out.
	unreadable []int
	onCPU      bool
}

// The patterns are compiled on use: every launch of a job would pay for package-level ones.
func newLogReader() *logReader {
	const dataType = `(?:u?int\d*|b?float\d*|half|double|char|fp?8_?e\dm\d|[bf]f?p?\d\d)`
	return &logReader{
		colour:      regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]"),
		ncclMessage: regexp.MustCompile(`(?:\[\d{4}-[^\]]*\] )?(\S*):\d+:\d+ \[\d+\] (?:\S+ )?[NR]CCL [A-Z]{4}.*`),
		gluedCell:   regexp.MustCompile(`^(?:\de[+-]\d\d|-?\d+|N/A|sum|float|half|double)`),
		dataType:    regexp.MustCompile(`^` + dataType + `$`),
		size:        regexp.MustCompile(`(?:^|[:\]>])(\d+)$`),
		heading:     regexp.MustCompile(`Collective: ([\w-]+), (\d{1,9}) rank`),
		program:     regexp.MustCompile(`([a-z_]+)_perf`),
		rank:        regexp.MustCompile(`\bRank\s+(\d{1,9})\s+(?:Group\s+\d+\s+)?Pid\b`),
	}
}

func (r *logReader) read(text string) {
	const longestLine = 4096 // no row is near it, and patterns are slow on more
	number := 0
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n", "−", "-", "|", " ").Replace(text)) {
		number++
		line = r.withoutNoise(line[:min(len(line), longestLine)])
		cells := strings.Fields(line)
		if row := r.findRow(cells); row != nil {
			r.endRow()
			r.row, r.rowLine = row, number
		} else if rest := trailingNumbers(cells); len(rest) >= 4 && r.row != nil && len(r.row) < 11 {
			r.row = append(r.row, rest...)
		} else {
			r.comment(line, cells)
		}
	}
	r.endRow()
	for _, t := range r.tables {
		t.onCPU = r.onCPU
	}
}

// withoutNoise removes colours and NCCL's messages. A message begins with a host's name, which may be glued to a cell.
func (r *logReader) withoutNoise(line string) string {
	if strings.Contains(line, "\x1b") {
		line = r.colour.ReplaceAllString(line, "")
	}
	if !strings.Contains(line, "CCL ") {
		return line
	} else if first, _, _ := strings.Cut(strings.TrimSpace(line), " "); strings.Count(first, ":") >= 2 && strings.HasPrefix(line, first+" [") {
		return "" // the message has the line to itself, as nearly all do
	}
	if match := r.ncclMessage.FindStringSubmatchIndex(line); match != nil {
		return line[:match[0]] + r.gluedCell.FindString(line[match[2]:match[3]])
	}
	return line
}

// findRow looks for a size, a count and a type, after any prefix.
func (r *logReader) findRow(cells []string) []string {
	for i := 2; i < len(cells); i++ {
		if !isWhole(cells[i-1]) || !r.dataType.MatchString(cells[i]) {
			continue
		} else if size := r.size.FindStringSubmatch(cells[i-2]); size != nil {
			return append([]string{size[1]}, cells[i-1:]...)
		}
	}
	return nil
}

func isWhole(cell string) bool { return strings.Trim(cell, "0123456789") == "" }

func isNumber(cell string) bool {
	_, err := units.ParseFloat(cell)
	return err == nil || cell == "N/A"
}

func trailingNumbers(cells []string) []string {
	first := len(cells)
	for first > 0 && isNumber(cells[first-1]) {
		first--
	}
	return cells[first:]
}

func (r *logReader) comment(line string, cells []string) {
	begin := func() {
		if r.endRow(); r.open {
			r.open, r.next = false, table{}
		}
	}
	match := func(hint string, pattern *regexp.Regexp) []string {
		if !strings.Contains(line, hint) {
			return nil
		}
		return pattern.FindStringSubmatch(line)
	}
	if heading := match("Collective:", r.heading); heading != nil {
		begin()
		r.next.op, _ = ParseOperation(heading[1]) // an operation that we do not know stays unnamed
		r.next.ranks, _ = strconv.Atoi(heading[2])
	} else if program := match("_perf", r.program); program != nil && !strings.Contains(line, "concluded") && (!r.inTable() || strings.Contains(line, "starting") || slices.Contains(cells, "-b")) {
		begin()
		r.next.op, _ = ParseOperation(program[1])
	} else if rank := match("Rank", r.rank); rank != nil {
		begin()
		number, _ := strconv.Atoi(rank[1])
		r.next.ranks = max(r.next.ranks, number+1)
	} else if strings.Contains(line, "nThread") || strings.Contains(line, "Avg bus bandwidth") || (slices.Contains(cells, "time") && slices.Contains(cells, "busbw")) {
		begin()
	}
	r.onCPU = r.onCPU || strings.Contains(line, "figures are from the CPU") || (len(cells) > 1 && cells[0] == "device" && cells[1] == "cpu:")
}

func (r *logReader) inTable() bool { return r.open || r.row != nil }

// measurement is the four columns that a row has once out of place and once in place.
type measurement struct {
	point
	algorithmGBps, busGBps float64
	wrong                  string
}

// parseMeasurement accepts the cells only if the bandwidth is the size over the time. That tells a time from a
// root, which older logs lack, and keeps out a row that something else has written into.
func parseMeasurement(size float64, cells []string) (m measurement, ok bool) {
	if len(cells) < 3 {
		return m, false
	}
	m.size = size
	for i, value := range []*float64{&m.time, &m.algorithmGBps, &m.busGBps} {
		var err error
		if *value, err = units.ParseFloat(cells[i]); err != nil {
			return m, false
		}
	}
	if len(cells) > 3 {
		m.wrong = cells[3]
	}
	return m, m.plausible() && m.busGBps >= 0 && m.busGBps <= 2*m.algorithmGBps+0.02 && math.Abs(m.algorithmGBps-size/m.time/1e3) <= 0.011+0.05*m.algorithmGBps
}

func (r *logReader) endRow() {
	row := r.row
	if r.row = nil; row == nil || row[0] == "0" { // a size too small to share out among the ranks is printed as 0
		return
	}
	size, _ := strconv.ParseFloat(row[0], 64) // it is all digits
	cells, reduces, rooted := row[3:], false, false
	if len(cells) > 0 && !isNumber(cells[0]) {
		cells, reduces = cells[1:], cells[0] != "none"
	}
	first, ok := parseMeasurement(size, cells)
	if !ok && len(cells) > 0 && isWhole(strings.TrimPrefix(cells[0], "-")) {
		cells, rooted = cells[1:], cells[0][0] != '-'
		first, ok = parseMeasurement(size, cells)
	}
	if !ok {
		r.unreadable = append(r.unreadable, r.rowLine)
		return
	}
	if !r.open {
		r.tables, r.open = append(r.tables, new(r.next)), true
	}
	t := r.tables[len(r.tables)-1]
	t.outOfPlace = append(t.outOfPlace, first.point)
	second, hasSecond := parseMeasurement(size, cells[min(4, len(cells)):])
	if hasSecond {
		t.inPlace = append(t.inPlace, second.point)
	}
	// Older logs have the largest error here, which rounding keeps from being zero.
	if isWrong := func(cell string) bool { return isWhole(cell) && strings.Trim(cell, "0") != "" }; isWrong(first.wrong) || isWrong(second.wrong) {
		t.wrong++
	}
	if first.algorithmGBps >= t.clues.algorithmGBps {
		t.clues = clues{first.algorithmGBps, first.busGBps, reduces, rooted, second.wrong == "N/A" && first.wrong != "N/A"}
	}
}
