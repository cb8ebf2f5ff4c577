package top

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"github.com/gorun/gorun/internal/tenants"
)

const (
	columnGap = 2
	barWidth  = 10

	// Longer text is cut to these, and further if the terminal is narrow.
	maxTextWidth = 32
	minTextWidth = 12

	// nearlyFull is the fraction of a cap from which its bar warns.
	nearlyFull = 0.9
)

// tone is what a piece of text means. live.go chooses its colour.
type tone int

const (
	plain tone = iota
	heading
	faint
	good
	caution
	alarm
)

// cell is text in one tone.
type cell struct {
	text string
	tone tone
}

// row is a tenant, with what else its line shows.
type row struct {
	tenants.Tenant
	gpu     tenants.GPU
	history []point
}

// column is one column of the live view.
type column struct {
	title string
	// rank is the order in which columns get room: 0 is always shown, and the highest goes first.
	rank    int
	isText  bool // aligned left, and may be cut
	isChart bool // aligned left
	cellOf  func(row) cell

	width int // set by fitColumns
}

func allColumns() []column {
	number := func(format func(tenants.Tenant) string) func(row) cell {
		return func(r row) cell { return cell{text: format(r.Tenant)} }
	}

	return []column{
		{title: "NAME", rank: 0, isText: true, cellOf: nameCell},
		{title: "ID", rank: 11, isChart: true, cellOf: func(r row) cell { return cell{r.ID, faint} }},
		{title: "OWNER", rank: 5, isText: true, cellOf: func(r row) cell { return cell{text: r.Owner()} }},
		{title: "PROCS", rank: 9, cellOf: func(r row) cell { return cell{text: strconv.Itoa(r.Processes)} }},
		{title: "PRIO", rank: 2, isChart: true, cellOf: func(r row) cell { return cell{text: r.Priority} }},
		{title: "MEMORY/CAP", rank: 0, cellOf: memoryCell},
		{rank: 3, isChart: true, cellOf: memoryBar},
		{title: "HISTORY", rank: 12, isChart: true, cellOf: memoryHistory},
		{title: "SWAPPED", rank: 10, cellOf: swappedCell},
		{title: "USE/SHARE", rank: 0, cellOf: number(func(t tenants.Tenant) string {
			return computeOf(t) + "/" + shareOf(t)
		})},
		{rank: 1, isChart: true, cellOf: computeBar},
		{title: "HISTORY", rank: 4, isChart: true, cellOf: computeHistory},
		{title: "THROTTLED", rank: 7, cellOf: number(throttledOf)},
		{title: "REFUSED", rank: 8, cellOf: refusedCell},
	}
}

// fitColumns returns the columns that fit in a terminal's width. Text is cut before a column is left out.
func fitColumns(rows []row, width int) []column {
	columns := allColumns()

	for i := range columns {
		c := &columns[i]
		c.width = len(c.title)

		for _, r := range rows {
			c.width = max(c.width, displaywidth.String(c.cellOf(r).text))
		}

		c.width = min(c.width, maxTextWidth)
	}

	byRank := func(a, b column) int { return cmp.Compare(a.rank, b.rank) }

	for {
		narrowed, fits := narrowText(columns, width)

		last := slices.MaxFunc(columns, byRank)
		if fits || last.rank == 0 {
			return narrowed
		}

		columns = slices.DeleteFunc(columns, func(c column) bool { return c.rank == last.rank })
	}
}

// narrowText takes from the widest text until the columns fit, and reports whether they do.
func narrowText(columns []column, width int) ([]column, bool) {
	columns = slices.Clone(columns)

	excess := columnGap*(len(columns)-1) - width
	for _, c := range columns {
		excess += c.width
	}

	for ; excess > 0; excess-- {
		var widest *column

		for i := range columns {
			if c := &columns[i]; c.isText && (widest == nil || c.width > widest.width) {
				widest = c
			}
		}

		if widest.width <= minTextWidth {
			return columns, false
		}

		widest.width--
	}

	return columns, true
}

// pad cuts or fills a cell to the column's width, and adds the gap.
func (c column) pad(content cell) cell {
	text := displaywidth.TruncateString(content.text, c.width, "…")
	fill := strings.Repeat(" ", max(c.width-displaywidth.String(text), 0))
	gap := strings.Repeat(" ", columnGap)

	if c.isText || c.isChart {
		return cell{text + fill + gap, content.tone}
	}

	return cell{fill + text + gap, content.tone}
}

func nameCell(r row) cell {
	switch {
	case r.Outside:
		return cell{r.Name, faint}
	case r.Stopped:
		return cell{nameOf(r.Tenant), caution}
	default:
		return cell{text: r.Name}
	}
}

func memoryCell(r row) cell {
	limit := absent
	if r.MemoryLimitBytes != 0 {
		limit = shortSize(r.MemoryLimitBytes)
	}

	return cell{text: formatKnown(r.MemoryUsedBytes, shortSize) + "/" + limit}
}

func swappedCell(r row) cell {
	if r.SwappedBytes == 0 {
		return cell{text: absent}
	}

	return cell{shortSize(r.SwappedBytes), caution}
}

func refusedCell(r row) cell {
	if r.RefusedAllocations > 0 {
		return cell{refusedOf(r.Tenant), alarm}
	}

	return cell{text: refusedOf(r.Tenant)}
}

// shortSize writes a size in five characters or fewer, such as 512M or 12.5G.
func shortSize(bytes int64) string {
	const mebibyte, gibibyte = 1 << 20, 1 << 30

	switch {
	case bytes < gibibyte:
		return fmt.Sprintf("%.0fM", float64(bytes)/mebibyte)
	case bytes < 100*gibibyte:
		return fmt.Sprintf("%.1fG", float64(bytes)/gibibyte)
	default:
		return fmt.Sprintf("%.0fG", float64(bytes)/gibibyte)
	}
}

// memoryFraction is of the tenant's cap, or else of the GPU. It is NaN if the use is not known.
func memoryFraction(t tenants.Tenant, gpu tenants.GPU) float64 {
	if t.MemoryUsedBytes == nil {
		return math.NaN()
	}

	return float64(*t.MemoryUsedBytes) / float64(cmp.Or(t.MemoryLimitBytes, gpu.MemoryTotalBytes, 1))
}

// computeFraction is of the GPU. It is NaN if the use is not known.
func computeFraction(t tenants.Tenant) float64 {
	if t.ComputeUsedPercent == nil {
		return math.NaN()
	}

	return *t.ComputeUsedPercent / 100
}

func memoryBar(r row) cell {
	fraction := memoryFraction(r.Tenant, r.gpu)

	switch {
	case fraction > 1:
		return cell{bar(fraction, 1), alarm}
	case fraction >= nearlyFull:
		return cell{bar(fraction, 1), caution}
	default:
		return cell{bar(fraction, 1), good}
	}
}

func computeBar(r row) cell {
	allowed := 1.0
	if r.ComputeLimitPercent != 0 && !r.Burst {
		allowed = float64(r.ComputeLimitPercent) / 100
	}

	return cell{bar(computeFraction(r.Tenant), allowed), good}
}

// bar draws a fraction, on a shaded track as long as what is allowed. NaN draws nothing.
func bar(fraction, allowed float64) string {
	if math.IsNaN(fraction) {
		return ""
	}

	filled := int(math.Round(min(fraction, 1) * barWidth))
	track := max(int(math.Round(allowed*barWidth)), filled)

	return strings.Repeat("█", filled) + strings.Repeat("░", track-filled) + strings.Repeat("·", barWidth-track)
}

func memoryHistory(r row) cell {
	return sparkline(r.history, func(p point) float64 { return p.memory })
}

func computeHistory(r row) cell {
	return sparkline(r.history, func(p point) float64 { return p.compute })
}

// sparkline draws fractions, with the newest at the right.
func sparkline(history []point, fractionOf func(point) float64) cell {
	levels := []rune("▁▂▃▄▅▆▇█")
	line := []rune(strings.Repeat(" ", historyLength))

	for i, p := range history {
		if fraction := fractionOf(p); !math.IsNaN(fraction) {
			line[historyLength-len(history)+i] = levels[int(math.Round(min(fraction, 1)*float64(len(levels)-1)))]
		}
	}

	return cell{text: string(line)}
}
