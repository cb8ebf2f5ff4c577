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
				want := ranks[strconv.Itoa(r.Rank)]

				want.checkTemporal(t, r)
				want.checkIdle(t, r)
				want.checkKernelTypes(t, r)
			}
		})
	}
}

func (want htaFigures) checkTemporal(t *testing.T, r *Rank) {
	byHTAName := map[string]float64{
		"kernel_time(us)":       r.SpanUS,
		"idle_time(us)":         r.IdleUS,
		"compute_time(us)":      r.ComputeUS,
		"non_compute_time(us)":  r.NonComputeUS,
		"idle_time_pctg":        r.IdlePct,
		"compute_time_pctg":     r.ComputePct,
		"non_compute_time_pctg": r.NonComputePct,
	}

	for name, got := range byHTAName {
		if got != want.Temporal[name] {
			t.Errorf("rank %d: %s is %v, want %v", r.Rank, name, got, want.Temporal[name])
		}
	}

	hasOverlap := want.Overlap != nil
	if (r.OverlapPct != nil) != hasOverlap || (hasOverlap && *r.OverlapPct != *want.Overlap) {
		t.Errorf("rank %d: the overlap differs: %+v", r.Rank, r.Temporal)
	}
}

func (want htaFigures) checkIdle(t *testing.T, r *Rank) {
	byStream := map[int64]map[string]float64{}

	for _, row := range want.Idle {
		if byStream[row.Stream] == nil {
			byStream[row.Stream] = map[string]float64{}
		}

		byStream[row.Stream][row.Category] = row.Time
	}

	if len(r.Idle) != len(byStream) {
		t.Errorf("rank %d has %d streams, want %d", r.Rank, len(r.Idle), len(byStream))
	}

	for _, got := range r.Idle {
		times := byStream[got.Stream]
		if got != (Idle{got.Device, got.Stream, times["host_wait"], times["kernel_wait"], times["other"]}) {
			t.Errorf("rank %d: idle %+v, want %v", r.Rank, got, times)
		}
	}
}

func (want htaFigures) checkKernelTypes(t *testing.T, r *Rank) {
	const tolerancePct = 0.0501 // HTA gives one decimal

	if len(r.KernelTypes) != len(want.KernelTypes) {
		t.Fatalf("rank %d: kernel types %v, want %v", r.Rank, r.KernelTypes, want.KernelTypes)
	}

	shorten := strings.NewReplacer("COMPUTATION", "COMP", "COMMUNICATION", "COMM",
		"MEMORY", "MEM", " overlapping ", "+")

	for i, row := range want.KernelTypes {
		got := r.KernelTypes[i]
		isSameType := got.Type == shorten.Replace(row.Type)

		if !isSameType || got.TimeUS != row.Sum || math.Abs(got.Pct-row.Percentage) > tolerancePct {
			t.Errorf("rank %d: %+v, want %+v", r.Rank, got, row)
		}
	}
}
