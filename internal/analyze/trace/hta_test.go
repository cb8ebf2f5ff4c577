package trace

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

const publicTraces = "../../../../shared/data/traces"

// htaFigures is what Holistic Trace Analysis computes for a rank.
type htaFigures struct {
	Temporal map[string]float64
	Overlap  *float64 `json:"overlap_pct"`
	Idle     []struct {
		Stream   int64
		Category string  `json:"idle_category"`
		Time     float64 `json:"idle_time"`
	}
	KernelTypes []struct {
		Type            string `json:"kernel_type"`
		Sum, Percentage float64
	} `json:"kernel_types"`
}

func TestRoundedFiguresEqualHTAs(t *testing.T) {
	text, err := os.ReadFile(filepath.Join(publicTraces, "expected.json"))
	if err != nil {
		t.Skip("needs HTA's traces and figures:", err)
	}
	var expected map[string]map[string]htaFigures
	if err := json.Unmarshal(text, &expected); err != nil || len(expected) == 0 {
		t.Fatal(err)
	}
	for dir, ranks := range expected {
		t.Run(dir, func(t *testing.T) {
			s, err := Summarise([]string{filepath.Join(publicTraces, dir)}, Options{RoundUS: true})
			if err != nil || len(s.Ranks) != len(ranks) || len(s.Stragglers) > 0 {
				t.Fatalf("%v: %+v", err, s)
			}
			for _, r := range s.Ranks {
				compareWithHTA(t, r, ranks[strconv.Itoa(r.Rank)])
			}
		})
	}
}

func compareWithHTA(t *testing.T, r *Rank, want htaFigures) {
	for name, got := range map[string]float64{
		"idle_time(us)": r.IdleUS, "compute_time(us)": r.ComputeUS, "non_compute_time(us)": r.NonComputeUS, "kernel_time(us)": r.SpanUS,
		"idle_time_pctg": r.IdlePct, "compute_time_pctg": r.ComputePct, "non_compute_time_pctg": r.NonComputePct,
	} {
		if got != want.Temporal[name] {
			t.Errorf("rank %d: %s is %v, want %v", r.Rank, name, got, want.Temporal[name])
		}
	}
	if (r.OverlapPct == nil) != (want.Overlap == nil) || (want.Overlap != nil && *r.OverlapPct != *want.Overlap) {
		t.Errorf("rank %d: the overlap differs: %+v", r.Rank, r.Temporal)
	}

	idle := map[int64]Idle{}
	for _, row := range want.Idle {
		sums := idle[row.Stream]
		*map[string]*float64{"host_wait": &sums.HostWaitUS, "kernel_wait": &sums.KernelWaitUS, "other": &sums.OtherUS}[row.Category] = row.Time
		idle[row.Stream] = sums
	}
	for _, got := range r.Idle {
		if sums := idle[got.Stream]; len(idle) != len(r.Idle) || got != (Idle{got.Device, got.Stream, sums.HostWaitUS, sums.KernelWaitUS, sums.OtherUS}) {
			t.Errorf("rank %d: idle %+v, want %+v", r.Rank, got, sums)
		}
	}

	if len(r.KernelTypes) != len(want.KernelTypes) {
		t.Fatalf("rank %d: kernel types %v, want %v", r.Rank, r.KernelTypes, want.KernelTypes)
	}
	ours := strings.NewReplacer("COMPUTATION", "COMP", "COMMUNICATION", "COMM", "MEMORY", "MEM", " overlapping ", "+")
	for i, row := range want.KernelTypes { // HTA gives one decimal
		if got := r.KernelTypes[i]; got.Type != ours.Replace(row.Type) || got.TimeUS != row.Sum || math.Abs(got.Pct-row.Percentage) > 0.0501 {
			t.Errorf("rank %d: %+v, want %+v", r.Rank, got, row)
		}
	}
}
