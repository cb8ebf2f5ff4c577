package interpose

import (
	"strings"
	"testing"
)

func TestHAMisCapNeedsEachGPUAtItsOwnPosition(t *testing.T) {
	hami := Request{Name: "hami"}
	capped := Limits{Memory: Memory{MemoryBytes: 1 << 30}}

	for visible, want := range map[string]string{
		"":              "",
		"0":             "",
		"0, 1,2":        "",
		"GPU-ab":        "",
		"1":             "device 0's allocations as device 1's",
		"4,5":           "device 0's allocations as device 4's",
		"0,2":           "device 1's allocations as device 2's",
		"GPU-ab,GPU-cd": "device 1's allocations as device 0's", // as --mps writes it
	} {
		got := HAMiCapWarning(hami, capped, visible)
		if (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("CUDA_VISIBLE_DEVICES=%s: got %q, want %q", visible, got, want)
		}
	}

	if got := HAMiCapWarning(hami, Limits{ComputePercent: 50}, "4,5"); got != "" {
		t.Errorf("with no cap: %s", got)
	}

	if got := HAMiCapWarning(Request{Name: "optimized"}, capped, "4,5"); got != "" {
		t.Errorf("under another interposer: %s", got)
	}
}
