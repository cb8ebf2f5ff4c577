package trace

import (
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
)

// hasOnlyHostEvents completes a sentence about a file.
const hasOnlyHostEvents = "has only host events, with no kernel or copy in the steps analysed"

// Summary says where a job's time goes.
type Summary struct {
	Schema int `json:"schema"`
	// Device is "cuda" or "cpu" for gorun's own traces.
	Device     string   `json:"device,omitempty"`
	WorldSize  int      `json:"world_size,omitempty"`
	RoundedUS  bool     `json:"rounded_us"`
	Ranks      []*Rank  `json:"ranks"`
	TopKernels []Kernel `json:"top_kernels"`
	// TopOperators is listed only if no rank has GPU events.
	TopOperators []Operator `json:"top_operators,omitempty"`
	Stragglers   []int      `json:"stragglers"`
	Lateness     []Lateness `json:"lateness,omitempty"`
	Diagnosis    Diagnosis  `json:"diagnosis"`
	Warnings     []string   `json:"warnings"`
}

// Summarise reads the traces of one job: files, or directories of them.
func Summarise(paths []string, options Options) (*Summary, error) {
	j, err := loadJob(paths, options)
	if err != nil {
		return nil, err
	}

	s := &Summary{Schema: results.Schema, Device: j.device(), RoundedUS: options.RoundUS}
	all := totals{}
	usesGPU := slices.ContainsFunc(j.ranks, func(r *Rank) bool { return r.hasGPU })

	if first := j.ranks[0]; !usesGPU && first.DroppedEvents > 0 {
		return nil, failure.Usagef("%s %s, having dropped %d; raise --trace-events",
			first.File, hasOnlyHostEvents, first.DroppedEvents)
	}

	for _, r := range j.ranks {
		if usesGPU && !r.hasGPU {
			r.warn("left out, since it " + hasOnlyHostEvents)

			continue
		}

		s.Ranks = append(s.Ranks, r)
		s.WorldSize = max(s.WorldSize, r.worldSize)
		all.merge(r.totals)
	}

	if !usesGPU {
		s.TopOperators = all.topOperators(options.Top)
	}

	s.TopKernels = all.topKernels(options.Top)
	s.Lateness = findStragglers(s.Ranks)
	s.Stragglers = ranksOf(s.Lateness)
	s.Diagnosis = diagnose(s.Ranks, s.Lateness)
	s.Warnings = j.allWarnings()

	return s, nil
}
