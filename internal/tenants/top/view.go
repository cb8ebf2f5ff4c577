package top

import (
	"cmp"
	"slices"
	"strings"

	"github.com/clipperhouse/displaywidth"

	"github.com/gorun/gorun/internal/tenants"
)

// historyLength is how many snapshots a sparkline shows.
const historyLength = 10

// order is what the tenants of a GPU are sorted by.
type order int

const (
	byName order = iota
	byCompute
	byMemory

	orderCount = 3
)

func (o order) String() string {
	return [...]string{"name", "compute", "memory"}[o]
}

// point is a tenant's use in one snapshot, as fractions.
type point struct {
	memory, compute float64
}

type rowKey struct {
	gpu, id string
}

// line is cells from left to right.
type line []cell

// view is the state of the live view.
type view struct {
	snapshot  tenants.Snapshot
	histories map[rowKey][]point
	order     order
	scroll    int // lines above the screen; [view.render] keeps it in range
}

// update takes a new snapshot. A tenant that has gone loses its history.
func (v *view) update(snapshot tenants.Snapshot) {
	histories := map[rowKey][]point{}

	for _, gpu := range snapshot.GPUs {
		for _, t := range snapshot.TenantsOf(gpu) {
			key := rowKey{gpu: t.GPU, id: t.ID}
			history := append(v.histories[key], point{memory: memoryFraction(t, gpu), compute: computeFraction(t)})
			histories[key] = history[max(len(history)-historyLength, 0):]
		}
	}

	v.snapshot = snapshot
	v.histories = histories
}

// render returns the lines of a screen: the titles, as much of the body as fits, and the keys.
func (v *view) render(width, height int) []line {
	var rows []row
	for _, gpu := range v.snapshot.GPUs {
		rows = append(rows, v.rowsOf(gpu)...)
	}

	columns := fitColumns(rows, width)
	body := v.body(rows, columns, width)

	room := max(height-2, 0)
	v.scroll = max(min(v.scroll, len(body)-room), 0)

	keys := "q quit  s sort (" + v.order.String() + ")"
	if len(body) > room {
		keys += "  ↑↓ more"
	}

	var titles line
	for _, c := range columns {
		titles = append(titles, c.pad(cell{c.title, heading}))
	}

	visible := make([]line, room)
	copy(visible, body[v.scroll:])

	return slices.Concat([]line{titles}, visible, []line{{{keys, faint}}})
}

func (v *view) rowsOf(gpu tenants.GPU) []row {
	var rows []row
	for _, t := range v.snapshot.TenantsOf(gpu) {
		rows = append(rows, row{Tenant: t, gpu: gpu, history: v.histories[rowKey{gpu: t.GPU, id: t.ID}]})
	}

	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(v.weight(b), v.weight(a)) })

	return rows
}

// weight is what a row is sorted by, the largest first. Equal rows stay in the order of their names.
func (v *view) weight(r row) float64 {
	switch {
	case v.order == byCompute && r.ComputeUsedPercent != nil:
		return *r.ComputeUsedPercent
	case v.order == byMemory && r.MemoryUsedBytes != nil:
		return float64(*r.MemoryUsedBytes)
	default:
		return 0
	}
}

func (v *view) body(rows []row, columns []column, width int) []line {
	var lines []line

	for _, gpu := range v.snapshot.GPUs {
		title := displaywidth.TruncateString("GPU "+gpu.Label()+": "+summarise(gpu), width, "…")
		lines = append(lines, line{{title, heading}})

		for _, r := range rows {
			if r.GPU != gpu.UUID {
				continue
			}

			var cells line
			for _, c := range columns {
				cells = append(cells, c.pad(c.cellOf(r)))
			}

			lines = append(lines, cells)
		}

		lines = append(lines, nil)
	}

	if len(rows) == 0 {
		lines = append(lines, wrap(noTenants, plain, width)...)
	}

	for _, warning := range v.snapshot.Warnings {
		lines = append(lines, wrap(warning, caution, width)...)
	}

	return lines
}

// wrap breaks text into lines between its words.
func wrap(text string, t tone, width int) []line {
	var lines []line

	current := ""

	for word := range strings.FieldsSeq(text) {
		if current != "" && displaywidth.String(current+word) > width {
			lines = append(lines, line{{current, t}})
			current = ""
		}

		current += word + " "
	}

	return append(lines, line{{current, t}})
}
