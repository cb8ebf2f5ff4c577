package fit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/units"
)

// programPattern matches the name of an nccl-tests program.
const programPattern = `[a-z_]+_perf`

// logReader splits the text output of nccl-tests, or of `gorun collectives`, into runs.
// The patterns are compiled for each reader, since package-level ones would slow the start of every job.
type logReader struct {
	noise *noiseFilter
	rows  *rowFinder

	gorunHeading *regexp.Regexp
	program      *regexp.Regexp
	device       *regexp.Regexp
	place        *regexp.Regexp
	aggregated   *regexp.Regexp
	failedCheck  *regexp.Regexp
	fatalError   *regexp.Regexp

	runs []*ncclRun // the last is being read
	// timingColumns is the header's count of columns for each of a row's two timings, or 0 without a header.
	timingColumns int
	// pending is the last row. It stays open until the next, because other output can break a row over lines.
	pending *rowText

	onCPU      bool
	firstError string // the first fatal error that nccl-tests printed
}

func newLogReader() *logReader {
	return &logReader{
		noise:        newNoiseFilter(),
		rows:         newRowFinder(),
		gorunHeading: regexp.MustCompile(`Collective: ([\w-]+), (\d{1,9}) rank`),
		program:      regexp.MustCompile(programPattern),
		device:       regexp.MustCompile(`\bRank\s+(\d{1,9})\s+(?:Group\s+(\d{1,9})\s+)?(?:Pid\b|on\s+\S+\s+device\b)`),
		place:        regexp.MustCompile(`\bon\s+(\S+)\s+device\s+\d+(?:\s+\[[^\]]*\]\s+(.{0,80}))?`),
		aggregated:   regexp.MustCompile(`agg iters: (\d{1,9})`),
		failedCheck:  regexp.MustCompile(`Out of bounds values\s*: [1-9]`),
		fatalError:   regexp.MustCompile(`(?:(?:NCCL|CUDA|Cuda) failure|Test timeout) .*\S`),
		runs:         []*ncclRun{{}},
	}
}

// readLog returns a table for each run in a log.
func readLog(text string) (tables []*table, warnings []string, err error) {
	r := newLogReader()
	number := 0

	for line := range strings.Lines(normaliseText(text)) {
		number++
		r.readLine(r.noise.remove(line), number)
	}

	r.closeRow()

	return r.tables()
}

func (r *logReader) readLine(line string, number int) {
	if row := r.rows.find(line, number); row != nil {
		r.closeRow()
		r.pending = row

		return
	}

	if r.pending != nil && r.pending.continueWith(line, r.timingColumns) {
		return
	}

	r.readHeading(line)
	r.readRemark(line)
}

func (r *logReader) currentRun() *ncclRun {
	return r.runs[len(r.runs)-1]
}

func (r *logReader) hasRows() bool {
	return r.pending != nil || len(r.currentRun().printed) > 0
}

func (r *logReader) closeRow() {
	if r.pending == nil {
		return
	}

	run := r.currentRun()
	run.printed = append(run.printed, r.pending.parse(r.timingColumns))
	r.pending = nil
}

// nextRun returns the run that a heading describes: a new one, if the current one has rows already.
func (r *logReader) nextRun() *ncclRun {
	if r.hasRows() {
		r.closeRow()
		r.runs = append(r.runs, &ncclRun{})
		r.timingColumns = 0
	}

	return r.currentRun()
}

// readHeading reads the lines that come before a run's rows.
func (r *logReader) readHeading(line string) {
	if match := matchIfContains(line, "Collective:", r.gorunHeading); match != nil {
		run := r.nextRun()
		run.op, _ = ParseOperation(match[1]) // an unknown operation stays unnamed
		run.ranks = atoi(match[2])

		return
	}

	if name := r.programStartedBy(line); name != "" {
		r.nextRun().setProgram(name)
	}

	if match := matchIfContains(line, "Rank", r.device); match != nil {
		host, gpu := r.readPlace(line)
		r.nextRun().addDevice(atoi(match[1]), atoi(match[2]), host, gpu)
	}

	if strings.Contains(line, "nThread") {
		run := r.nextRun()
		if match := r.aggregated.FindStringSubmatch(line); match != nil {
			run.aggregated = atoi(match[1])
		}
	}

	if strings.Contains(line, "busbw") {
		r.readColumnNames(strings.Fields(line))
	}
}

// readPlace returns what a line of the list of devices says of its host and its GPU.
func (r *logReader) readPlace(line string) (host, gpu string) {
	match := r.place.FindStringSubmatch(line)
	if match == nil {
		return "", ""
	}

	return match[1], strings.TrimSpace(match[2])
}

// programStartedBy returns the program that a heading or a command line starts, or "". Among a run's rows, a
// program's name alone starts nothing: it may be in an error, or in every line's prefix.
func (r *logReader) programStartedBy(line string) string {
	if !strings.Contains(line, "_perf") || strings.Contains(line, "concluded") {
		return ""
	}

	isStart := strings.Contains(line, "starting") || slices.Contains(strings.Fields(line), "-b")
	if !isStart && (r.hasRows() || r.currentRun().op != "") {
		return ""
	}

	// The last name is the program's, if a prefix has one too.
	for _, name := range slices.Backward(r.program.FindAllString(line, -1)) {
		if _, err := ParseOperation(name); err == nil || isUnmodelled(name) {
			return name
		}
	}

	return ""
}

// readColumnNames reads a table's header.
func (r *logReader) readColumnNames(names []string) {
	hasCPUTime := slices.Contains(names, "cputime")
	if !hasCPUTime && !slices.Contains(names, "time") {
		return
	}

	r.nextRun().hasCPUTime = hasCPUTime

	// The distance from one busbw to the next is the width of a timing.
	first := slices.Index(names, "busbw")
	r.timingColumns = 1 + slices.Index(names[first+1:], "busbw")
}

// readRemark reads the lines that come after a run's rows, or anywhere.
func (r *logReader) readRemark(line string) {
	if matchIfContains(line, "Out of bounds", r.failedCheck) != nil {
		r.currentRun().failedCheck = true
	}

	if strings.Contains(line, "Avg bus bandwidth") {
		r.nextRun()
	}

	mayBeError := strings.Contains(line, "failure") || strings.Contains(line, "timeout")
	if mayBeError && r.firstError == "" {
		r.firstError = r.fatalError.FindString(line)
	}

	cells := strings.Fields(line)
	namesCPUDevice := len(cells) > 1 && cells[0] == "device" && cells[1] == "cpu:"

	if namesCPUDevice || strings.Contains(line, "figures are from the CPU") {
		r.onCPU = true
	}
}

// tables returns the runs that have a usable row. What was left out is a warning, or the error if nothing remains.
func (r *logReader) tables() (tables []*table, warnings []string, err error) {
	var (
		badLines []int
		badRun   error
	)

	for _, run := range r.runs {
		t, lines, err := run.toTable()
		if err != nil {
			badRun = err

			continue
		}

		badLines = append(badLines, lines...)

		if len(t.rows) > 0 {
			t.onCPU = r.onCPU
			tables = append(tables, t)
		}
	}

	if len(tables) == 0 {
		return nil, nil, r.explainNoTable(badRun, badLines)
	}

	if badRun != nil {
		warnings = append(warnings, "left out a run: "+badRun.Error())
	}

	if len(badLines) > 0 {
		warnings = append(warnings, fmt.Sprintf("left out %s cut short or garbled, the first on line %d",
			units.Count(len(badLines), "row"), badLines[0]))
	}

	if r.firstError != "" {
		warnings = append(warnings, fmt.Sprintf("a run ended with an error: %.200q", r.firstError))
	}

	return tables, warnings, nil
}

func (r *logReader) explainNoTable(badRun error, badLines []int) error {
	switch {
	case badRun != nil:
		return badRun
	case r.firstError != "":
		return fmt.Errorf("the run failed before it measured anything: %.200q", r.firstError)
	case len(badLines) > 0:
		return fmt.Errorf("no row has a time, an algbw and a busbw that agree with its size; the first is on line %d",
			badLines[0])
	default:
		return errors.New("it has no row of size, count, type and times; " +
			"give the output of nccl-tests or of `gorun collectives`")
	}
}

// matchIfContains returns the pattern's submatches. The keyword spares most lines the cost of the pattern.
func matchIfContains(line, keyword string, pattern *regexp.Regexp) []string {
	if !strings.Contains(line, keyword) {
		return nil
	}

	return pattern.FindStringSubmatch(line)
}

// atoi reads up to nine digits that a pattern matched, or gives 0 for none.
func atoi(digits string) int {
	value, _ := strconv.Atoi(digits)

	return value
}
