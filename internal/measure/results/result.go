// Package results defines what a run of a workload gives. Scripts rely on the JSON form: a field may
// be added, but never renamed or retyped. A reading that cannot be had is absent, never zero.
package results

import (
	"fmt"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/measure/stats"
)

// Schema is the version of every JSON document that gorun writes.
const Schema = 1

// Result is one run of a workload.
type Result struct {
	Schema     int            `json:"schema"`
	Gorun      string         `json:"gorun_version"`
	Started    time.Time      `json:"started"`
	Workload   string         `json:"workload"`
	Params     map[string]any `json:"params"`
	WorldSize  int            `json:"world_size"`
	Device     Device         `json:"device"`
	Interposer Interposer     `json:"interposer"`
	// Verified says that every case that was measured had its answer checked, and that it was right.
	Verified bool     `json:"verified"`
	Cases    []Case   `json:"cases"`
	Warnings []string `json:"warnings"`
}

// Warn adds the warnings that are not in the list yet.
func Warn(list *[]string, warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(*list, warning) {
			*list = append(*list, warning)
		}
	}
}

// Device is what the run was on.
type Device struct {
	Kind        string `json:"kind"` // "cuda" or "cpu"
	Name        string `json:"name"`
	Count       int    `json:"count,omitempty"` // of those that this node's ranks used
	RanksPerGPU int    `json:"ranks_per_gpu,omitempty"`
	MPS         bool   `json:"mps,omitempty"`
	CPU         string `json:"cpu,omitempty"` // the host's processor, which sets what a launch costs
	CUDA        string `json:"cuda_version,omitempty"`
	Driver      string `json:"driver_version,omitempty"`
}

func (d Device) String() string {
	line := d.Kind + ": " + d.Name
	if d.CPU != "" && d.Kind == "cpu" {
		line += " on " + d.CPU
	}
	if d.Count > 1 {
		line += fmt.Sprintf(" × %d", d.Count)
	}
	if d.Driver != "" {
		line += ", driver " + d.Driver
	}
	if d.MPS {
		line += ", under MPS"
	}
	return line
}

// Interposer is what the run was under.
type Interposer struct {
	Name  string `json:"name"`
	Label string `json:"label"`
	// Model says that it only imitates another interposer.
	Model bool `json:"model,omitempty"`
	// Loaded says that there is a library, and that every rank had it mapped.
	Loaded bool `json:"loaded"`
	// Intercepts says whether a probe's CUDA calls went through it. Without a library it is absent.
	Intercepts         *bool     `json:"intercepts,omitempty"`
	Libraries          []Library `json:"libraries,omitempty"`
	MemoryBytes        int64     `json:"gpu_memory_bytes,omitempty"`
	ComputePercent     int       `json:"gpu_compute_percent,omitempty"`
	InheritedLibraries []string  `json:"inherited_libraries,omitempty"`
	InheritedLimits    []string  `json:"inherited_limits,omitempty"`
}

// IsNone reports whether it is the interposer that does nothing, and so keeps no limit.
func (i Interposer) IsNone() bool { return i.Name == "none" }

// Library is a preloaded file.
type Library struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

// Case is one case of the workload. The job's time for a step is its slowest rank's.
type Case struct {
	Name      string         `json:"name"`
	Skipped   string         `json:"skipped,omitempty"`
	Steps     int            `json:"steps,omitempty"`
	MSPerStep *stats.Summary `json:"ms_per_step,omitempty"`
	// Verified is absent if the answer was not checked.
	Verified *bool  `json:"verified,omitempty"`
	Wrong    string `json:"wrong_answer,omitempty"`
	// WrongValues is summed over the ranks, if the workload counts them.
	WrongValues int64            `json:"wrong_values,omitempty"`
	Counters    map[string]int64 `json:"counters,omitempty"` // summed over the ranks
	// Phases are the ranks' mean. Metrics are summaries of each step's mean over the ranks.
	Phases     map[string]Phase  `json:"phases,omitempty"`
	Metrics    map[string]Metric `json:"metrics,omitempty"`
	Efficiency *Efficiency       `json:"efficiency,omitempty"`
	Trace      string            `json:"trace,omitempty"` // the directory
	Telemetry  *Telemetry        `json:"telemetry,omitempty"`
	Stragglers []int             `json:"stragglers"`
	Ranks      []Rank            `json:"ranks"`
}

// Rank is one rank's part in a case.
type Rank struct {
	Rank      int                      `json:"rank"`
	Host      string                   `json:"host"`
	GPU       string                   `json:"gpu,omitempty"` // its UUID
	Steps     int                      `json:"steps"`
	MSPerStep stats.Summary            `json:"ms_per_step"`
	PhaseMS   map[string]stats.Summary `json:"phase_ms,omitempty"`
	PeakBytes map[string]int64         `json:"phase_peak_bytes,omitempty"`
	Counters  map[string]int64         `json:"counters"` // totals over the measured steps
	Metrics   map[string]Metric        `json:"metrics,omitempty"`
	Telemetry *Telemetry               `json:"telemetry,omitempty"`
}

// Waiting is the phase that gorun takes out of communication: the time until the last rank arrives.
const Waiting = "waiting"

// Phase is a part of a step.
type Phase struct {
	MS float64 `json:"ms"` // the mean over steps and ranks
	// PeakBytes is the most device memory that any rank held in it.
	PeakBytes *int64 `json:"peak_bytes,omitempty"`
}

// Metric is a figure of the workload's own.
type Metric struct {
	Unit string `json:"unit"`
	stats.Summary
}

// Efficiency sets a step's arithmetic against what its GPUs could do.
type Efficiency struct {
	// FLOPs and RecomputedFLOPs are a step's, summed over the ranks.
	FLOPs           float64 `json:"flops"`
	RecomputedFLOPs float64 `json:"recomputed_flops"`
	Precision       string  `json:"precision"`
	// TFLOPS is the model's rate on each GPU, at the median step.
	TFLOPS float64 `json:"tflops_per_gpu"`
	// The rest are absent if the GPU's peak is not known. HFU counts recomputation, and MFU does not.
	PeakTFLOPS float64 `json:"peak_tflops,omitempty"`
	MFU        float64 `json:"mfu_pct,omitempty"`
	HFU        float64 `json:"hfu_pct,omitempty"`
}

// Provenance says what made a result of isolate or hunt.
type Provenance struct {
	Schema   int       `json:"schema"`
	Gorun    string    `json:"gorun_version"`
	Started  time.Time `json:"started"`
	Device   Device    `json:"device"`
	Warnings []string  `json:"warnings"`
}
