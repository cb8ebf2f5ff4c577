package top

import (
	"fmt"
	"strings"
	"testing"

	"github.com/clipperhouse/displaywidth"

	"github.com/gorun/gorun/internal/tenants"
)

func snapshotOf(rows ...tenants.Tenant) tenants.Snapshot {
	gpu := tenants.GPU{Index: new(0), Model: "NVIDIA H100 80GB HBM3", MemoryTotalBytes: 80 << 30}

	return tenants.Snapshot{GPUs: []tenants.GPU{gpu}, Tenants: rows}
}

func tenantAt(name string, computePercent float64) tenants.Tenant {
	return tenants.Tenant{
		Name: name, ID: name, Priority: "normal", Pod: "a-pod-with-a-long-name-5d7f9c", Namespace: "team",
		MemoryUsedBytes: new(int64(4 << 30)), MemoryLimitBytes: 16 << 30,
		Scheduled: true, ComputeUsedPercent: &computePercent, ComputeLimitPercent: 50,
	}
}

func screenOf(v *view, width, height int) []string {
	var screen []string

	for _, cells := range v.render(width, height) {
		var text strings.Builder
		for _, c := range cells {
			text.WriteString(c.text)
		}

		screen = append(screen, strings.TrimRight(text.String(), " "))
	}

	return screen
}

func TestEveryWidthShowsTheNameAndBothLimits(t *testing.T) {
	snapshot := snapshotOf(tenantAt("train-"+strings.Repeat("模型", 9), 30), tenants.Tenant{Outside: true})
	snapshot.Warnings = []string{strings.Repeat("a long warning ", 20)}

	var v view

	v.update(snapshot)

	for width := 36; width <= 240; width++ {
		screen := screenOf(&v, width, 30)

		for _, text := range screen {
			if displaywidth.String(text) > width {
				t.Fatalf("too long for %d columns: %q", width, text)
			}
		}

		for _, want := range []string{"train-模型", "4.0G/16.0G", "30%/50%"} {
			if !strings.Contains(screen[2], want) {
				t.Fatalf("no %s in %d columns: %q", want, width, screen[2])
			}
		}
	}
}

func TestBarsAndHistories(t *testing.T) {
	var v view

	for _, percent := range []float64{0, 100, 30} {
		v.update(snapshotOf(tenantAt("a", percent)))
	}

	row := screenOf(&v, 200, 5)[2]
	if !strings.Contains(row, "███░░·····") || !strings.Contains(row, " ▁█▃") {
		t.Errorf("got %q", row)
	}

	v.update(snapshotOf())

	if len(v.histories) != 0 {
		t.Errorf("a tenant that has gone keeps its history")
	}
}

func TestSortingAndScrolling(t *testing.T) {
	var rows []tenants.Tenant
	for i := range 20 {
		rows = append(rows, tenantAt(fmt.Sprintf("job%02d", i), float64(i)))
	}

	v := view{order: byCompute}
	v.update(snapshotOf(rows...))

	screen := screenOf(&v, 80, 10)
	if !strings.HasPrefix(screen[2], "job19") || !strings.HasSuffix(screen[9], "more") {
		t.Errorf("got %q", screen)
	}

	v.scroll = 1000

	if screen := screenOf(&v, 80, 10); !strings.HasPrefix(screen[7], "job00") {
		t.Errorf("got %q", screen)
	}

	screenOf(&v, 0, 0) // a terminal may report no size
}
