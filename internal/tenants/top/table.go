// Package top shows a node's tenants: as a plain table (table.go), or live on a terminal.
//
// The live view turns snapshots into lines of styled text (view.go), in as many columns as fit
// (columns.go). Only live.go knows the terminal.
package top

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/units"
)

const (
	// absent stands for a limit that is not set, and unknown for a figure that nothing measures.
	absent  = "-"
	unknown = "?"

	noTenants = "No job is using a GPU under `optimized`."
)

// WriteTable writes a line for each GPU, and then a row for each tenant.
func WriteTable(w io.Writer, snapshot tenants.Snapshot) error {
	var text strings.Builder

	for _, gpu := range snapshot.GPUs {
		fmt.Fprintf(&text, "GPU %s: %s\n", gpu.Label(), summarise(gpu))
	}

	if len(snapshot.GPUs) > 0 {
		text.WriteString("\n")
	}

	if len(snapshot.Tenants) == 0 {
		text.WriteString(noTenants + "\n")
	} else {
		writeRows(&text, snapshot)
	}

	_, err := io.WriteString(w, text.String())

	return err
}

func writeRows(text *strings.Builder, snapshot tenants.Snapshot) {
	const gap = 2

	table := tabwriter.NewWriter(text, 0, 0, gap, ' ', 0)
	fmt.Fprintln(table,
		"GPU\tNAME\tID\tOWNER\tPROCS\tPRIORITY\tMEMORY\tCAP\tSWAPPED\tCOMPUTE\tSHARE\tTHROTTLED\tREFUSED")

	for _, gpu := range snapshot.GPUs {
		for _, t := range snapshot.TenantsOf(gpu) {
			fmt.Fprintln(table, strings.Join([]string{
				gpu.Label(), nameOf(t), cmp.Or(t.ID, absent), cmp.Or(t.Owner(), absent),
				strconv.Itoa(t.Processes), cmp.Or(t.Priority, absent),
				formatKnown(t.MemoryUsedBytes, units.FormatSize), sizeOrAbsent(t.MemoryLimitBytes),
				sizeOrAbsent(t.SwappedBytes), computeOf(t), shareOf(t), throttledOf(t), refusedOf(t),
			}, "\t"))
		}
	}

	_ = table.Flush() // a strings.Builder cannot fail
}

// WriteLimits writes the limits of a job that has been changed, with a line for each of its GPUs.
func WriteLimits(w io.Writer, changed tenants.Changed) error {
	var text strings.Builder

	for _, t := range changed.Tenants {
		memory := "no memory cap"
		if t.MemoryLimitBytes != 0 {
			memory = "memory cap " + units.FormatSize(t.MemoryLimitBytes)
		}

		share := "no share"
		if t.ComputeLimitPercent != 0 {
			share = "share " + shareOf(t)
		}

		fmt.Fprintf(&text, "%s on %s: %s, %s, %s priority\n", t.Name, t.GPU, memory, share, t.Priority)
	}

	_, err := io.WriteString(w, text.String())

	return err
}

func summarise(gpu tenants.GPU) string {
	memory := units.FormatSize(gpu.MemoryTotalBytes)
	if gpu.MemoryUsedBytes != nil {
		memory = units.FormatSize(*gpu.MemoryUsedBytes) + " of " + memory + " used"
	}

	parts := []string{cmp.Or(gpu.Model, gpu.UUID), memory}
	if gpu.BusyPercent != nil {
		parts = append(parts, formatPercent(*gpu.BusyPercent)+" busy")
	}

	return strings.Join(parts, ", ")
}

func nameOf(t tenants.Tenant) string {
	if t.Stopped {
		return t.Name + " (stopped)"
	}

	return t.Name
}

// computeOf marks NVML's estimate with a tilde.
func computeOf(t tenants.Tenant) string {
	if !t.Scheduled && t.ComputeUsedPercent != nil {
		return "~" + formatPercent(*t.ComputeUsedPercent)
	}

	return formatKnown(t.ComputeUsedPercent, formatPercent)
}

// shareOf marks a share that the tenant may exceed with a plus.
func shareOf(t tenants.Tenant) string {
	switch {
	case t.ComputeLimitPercent == 0:
		return absent
	case t.Burst:
		return fmt.Sprintf("%d%%+", t.ComputeLimitPercent)
	default:
		return fmt.Sprintf("%d%%", t.ComputeLimitPercent)
	}
}

func throttledOf(t tenants.Tenant) string {
	if !t.Scheduled {
		return absent
	}

	return formatPercent(t.ThrottledPercent)
}

func refusedOf(t tenants.Tenant) string {
	if t.MemoryLimitBytes == 0 {
		return absent
	}

	return strconv.FormatUint(t.RefusedAllocations, 10)
}

func sizeOrAbsent(bytes int64) string {
	if bytes == 0 {
		return absent
	}

	return units.FormatSize(bytes)
}

func formatPercent(percent float64) string {
	return fmt.Sprintf("%.0f%%", percent)
}

func formatKnown[T any](value *T, format func(T) string) string {
	if value == nil {
		return unknown
	}

	return format(*value)
}
