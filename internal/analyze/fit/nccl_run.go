package fit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The units of the time column, in microseconds. nccl-tests printed milliseconds until March 2019.
const (
	microseconds = 1
	milliseconds = 1000
)

// ncclRun is one run of an nccl-tests program as it was printed, in text or in JSON.
type ncclRun struct {
	table // what the heading and the footer say

	// groupOfRank is the list of devices. Under NCCL_TESTS_SPLIT each group is a communicator of its own.
	groupOfRank map[int]int
	hostOfRank  map[int]string
	hasCPUTime  bool
	printed     []printedRow
}

// printedRow is a row whose timings have not been checked. A timing that it lacks is zero.
type printedRow struct {
	line        int // or, in JSON, its place among the results
	size, count float64
	dataType    string
	reduction   string
	hasRoot     bool

	outOfPlace, inPlace timing
}

// timing is the columns that a row has twice: out of place, and in place.
type timing struct {
	time, algorithmGBps, busGBps float64
	// rounding is the relative error that printing few digits may have added to time × algorithmGBps.
	rounding    float64
	isWrong     bool
	isUnchecked bool
}

// setProgram takes the operation from a program's name, such as all_reduce_perf.
func (r *ncclRun) setProgram(name string) {
	r.op, _ = ParseOperation(name) // an unknown operation stays unnamed

	if isUnmodelled(name) {
		r.unmodelled = name
	}
}

// isUnmodelled reports whether a program is one of nccl-tests' that has no [Operation].
func isUnmodelled(program string) bool {
	return program == "alltoallv_perf" || program == "hypercube_perf"
}

// addDevice records a line of the list of devices. The host and the GPU's name may be empty.
func (r *ncclRun) addDevice(rank, group int, host, gpu string) {
	if r.groupOfRank == nil {
		r.groupOfRank = map[int]int{}
		r.hostOfRank = map[int]string{}
	}

	r.groupOfRank[rank] = group
	r.hostOfRank[rank] = host
	r.gpu = cmp.Or(r.gpu, gpu)
}

// countNodes returns how many hosts rank 0's communicator has, or 0 unless each of its ranks is listed with one.
func (r *ncclRun) countNodes() int {
	hosts := map[string]bool{}
	listed := 0

	for rank, host := range r.hostOfRank {
		if host != "" && r.groupOfRank[rank] == r.groupOfRank[0] {
			hosts[host] = true
			listed++
		}
	}

	if listed != r.ranks {
		return 0
	}

	return len(hosts)
}

// countRanks returns the size of the first rank's communicator, whose times are printed, and how many there are.
func (r *ncclRun) countRanks() (ranks, groups int) {
	groupSizes := map[int]int{}
	lowest, highest := math.MaxInt, -1

	for rank, group := range r.groupOfRank {
		groupSizes[group]++
		lowest = min(lowest, rank)
		highest = max(highest, rank)
	}

	if len(groupSizes) > 1 {
		return groupSizes[r.groupOfRank[lowest]], len(groupSizes)
	}

	return highest + 1, len(groupSizes) // a pasted list often leaves out the middle
}

// toTable checks the printed rows. It returns a table of the good ones, which may be none, and the lines of the rest.
func (r *ncclRun) toTable() (t *table, badLines []int, err error) {
	if r.hasCPUTime {
		return nil, nil, errors.New("its cputime column (-C 1) is the host's time to launch a collective, " +
			"not the collective's time; run nccl-tests without -C")
	}

	t = &r.table
	if len(r.groupOfRank) > 0 {
		t.ranks, t.groups = r.countRanks()
		t.nodes = r.countNodes()
	}

	// nccl-tests prints 0 for a size that is too small to divide among the ranks.
	rows := slices.DeleteFunc(r.printed, func(row printedRow) bool { return row.size == 0 })
	for i := range rows {
		rows[i].countWholeBuffer()
	}

	unit, err := r.findTimeUnit(rows)
	if err != nil {
		return nil, nil, err
	}

	for _, row := range rows {
		if !t.add(row, unit) {
			badLines = append(badLines, row.line)
		}
	}

	return t, badLines, nil
}

// findTimeUnit returns the unit in which the times agree with the bandwidths. It fails if most agree in neither.
func (r *ncclRun) findTimeUnit(rows []printedRow) (float64, error) {
	// A bandwidth near 0.00 agrees with almost any time.
	const minGBps = 0.05

	var informative, inMicros, inMillis int

	for _, row := range rows {
		if row.outOfPlace.algorithmGBps < minGBps {
			continue
		}

		informative++

		if row.outOfPlace.agreesWith(row.size, microseconds) {
			inMicros++
		}

		if row.outOfPlace.agreesWith(row.size, milliseconds) {
			inMillis++
		}
	}

	switch {
	case 2*inMicros >= informative:
		return microseconds, nil
	case 2*inMillis >= informative:
		return milliseconds, nil
	case r.unmodelled == "alltoallv_perf":
		return 0, errors.New("the ranks of alltoallv_perf send different amounts, so its size column " +
			"does not give its time; fit alltoall_perf instead")
	default:
		return 0, fmt.Errorf("in most rows from line %d on, algbw is not the size over the time; "+
			"if that column is cputime, run nccl-tests without -C", rows[0].line)
	}
}

// add appends a row, and reports false if it has no usable time.
func (t *table) add(row printedRow, unit float64) bool {
	added := measurement{
		size:      row.size,
		dataType:  row.dataType,
		reduction: row.reduction,
		isWrong:   row.outOfPlace.isWrong || row.inPlace.isWrong,
	}

	if row.inPlace.agreesWith(row.size, unit) {
		added.inPlaceUS = unit * row.inPlace.time
	}

	first := row.outOfPlace

	switch {
	case first.agreesWith(row.size, unit):
		added.outOfPlaceUS = unit * first.time
	case first == (timing{}) && added.inPlaceUS > 0:
		first = row.inPlace
	default:
		return false
	}

	t.rows = append(t.rows, added)

	if first.algorithmGBps >= t.clues.algorithmGBps {
		t.clues = clues{
			algorithmGBps:    first.algorithmGBps,
			busGBps:          first.busGBps,
			parts:            row.parts(),
			reduces:          row.reduction != "",
			hasRoot:          row.hasRoot,
			uncheckedInPlace: row.inPlace.isUnchecked && !first.isUnchecked,
		}
	}

	return true
}

// agreesWith reports whether the bandwidth is the size over the time. That keeps out a row that other output
// has been written into.
func (m timing) agreesWith(size, unit float64) bool {
	const (
		absoluteTolerance = 0.011 // GB/s, which is printed with two decimals
		relativeTolerance = 0.05
		maxBusFactor      = 2
	)

	p := point{size, unit * m.time}
	if !p.isPlausible() {
		return false
	}

	busAgrees := m.busGBps >= 0 && m.busGBps <= maxBusFactor*(m.algorithmGBps+absoluteTolerance)
	tolerance := absoluteTolerance + max(relativeTolerance, m.rounding)*m.algorithmGBps

	return busAgrees && math.Abs(m.algorithmGBps-gbps(p.size, p.time)) <= tolerance
}

// countWholeBuffer converts an algbw that leaves out a rank's own part of the buffer, and so equals busbw.
// hypercube_perf prints that, as did all-gather and reduce-scatter until June 2020.
func (row *printedRow) countWholeBuffer() {
	parts := float64(row.parts())
	if parts < 2 || row.hasRoot {
		return
	}

	for _, m := range []*timing{&row.outOfPlace, &row.inPlace} {
		if m.algorithmGBps == m.busGBps {
			m.algorithmGBps *= parts / (parts - 1)
		}
	}
}

// parts returns how many times the count column's elements go into the size, or 0 if not a whole number of times.
func (row *printedRow) parts() int {
	const maxParts = 1 << 24

	parts := row.size / (row.count * elementBytes(row.dataType))
	if parts != math.Trunc(parts) || parts < 1 || parts > maxParts {
		return 0
	}

	return int(parts)
}

// elementBytes returns the size of one of nccl-tests' data types.
func elementBytes(dataType string) float64 {
	switch dataType {
	case "char":
		return 1
	case "half":
		return 2
	case "int", "uint", "float":
		return 4
	case "double":
		return 8
	}

	// The other names give their bits first: int64, bfloat16, f8e4m3.
	digits := strings.FieldsFunc(dataType, func(c rune) bool { return c < '0' || c > '9' })
	if len(digits) == 0 {
		return 0
	}

	bits, _ := strconv.ParseFloat(digits[0], 64)

	return bits / 8
}

// reductionName returns the redop column, or "" for an operation that does not reduce.
func reductionName(cell string) string {
	if cell == "none" {
		return ""
	}

	return cell
}
