package trace

import (
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
)

// Summary says where a job's time goes.
type Summary struct {
	Schema int `json:"schema"`
	// Device is "cuda" or "cpu" for gorun's own traces.
	Device     string     `json:"device,omitempty"`
	WorldSize  int        `json:"world_size,omitempty"`
	RoundedUS  bool       `json:"rounded_us"`
	Ranks      []*Rank    `json:"ranks"`
	TopKernels []Kernel   `json:"top_kernels"`
	Stragglers []int      `json:"stragglers"`
	Lateness   []Lateness `json:"lateness,omitempty"`
	Diagnosis  Diagnosis  `json:"diagnosis"`
	Warnings   []string   `json:"warnings"`
}

const hostOnly = "has only host events, with no kernel or copy in the steps analysed"

// Summarise reads the traces of one job: files, or directories of them.
func Summarise(paths []string, options Options) (*Summary, error) {
	j, err := load(paths, options)
	if err != nil {
		return nil, err
	}
	s := &Summary{Schema: results.Schema, Device: j.device(), RoundedUS: options.RoundUS, Stragglers: []int{}}
	all := totals{}
	for _, r := range j.ranks {
		if !r.hasGPU {
			r.warn("left out, since it " + hostOnly)
			continue
		}
		s.Ranks, s.WorldSize = append(s.Ranks, r), max(s.WorldSize, r.worldSize)
		all.merge(r.totals)
	}
	if first := j.ranks[0]; len(s.Ranks) == 0 && first.DroppedEvents > 0 {
		return nil, failure.Usagef("%s %s, having dropped %d; raise --trace-events", first.File, hostOnly, first.DroppedEvents)
	} else if len(s.Ranks) == 0 {
		return nil, failure.Usagef("%s %s; if the work launches kernels, record it on a GPU with CUPTI (in PyTorch, with ProfilerActivity.CUDA)", j.ranks[0].File, hostOnly)
	}
	s.TopKernels, s.Lateness = all.topKernels(options.Top), findStragglers(s.Ranks)
	for _, late := range s.Lateness {
		s.Stragglers = append(s.Stragglers, late.Rank)
	}
	s.Diagnosis, s.Warnings = diagnose(s.Ranks, s.Lateness), append([]string{}, slices.Concat(j.warnings, j.rankWarnings())...)
	return s, nil
}
