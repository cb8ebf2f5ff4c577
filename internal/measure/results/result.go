// Package results defines the JSON documents that gorun writes: the [Result] of one run, and the results of a sweep,
// an isolation test and a hunt. The types are plain data, which other packages fill in and render.
//
// Scripts rely on the JSON form, so a field may be added but never renamed or retyped. A figure that was not measured
// is absent, never zero.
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
	JobName    string         `json:"job_name,omitempty"`
	Params     map[string]any `json:"params"`
	WorldSize  int            `json:"world_size"`
	Device     Device         `json:"device"`
	Interposer Interposer     `json:"interposer"`
	// Verified says that the answer of every measured case was checked and was correct.
	Verified bool     `json:"verified"`
	Cases    []Case   `json:"cases"`
	Warnings []string `json:"warnings"`
}

// Warn appends warnings to a list, leaving out duplicates.
func Warn(list *[]string, warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(*list, warning) {
			*list = append(*list, warning)
		}
	}
}

// Device is the hardware that a run used.
type Device struct {
	Kind        string `json:"kind"` // "cuda" or "cpu"
	Name        string `json:"name"`
	Count       int    `json:"count,omitempty"` // GPUs that this node's ranks used
	RanksPerGPU int    `json:"ranks_per_gpu,omitempty"`
	MPS         bool   `json:"mps,omitempty"`
	CPU         string `json:"cpu,omitempty"` // the host's processor, which sets what a launch costs
	CUDA        string `json:"cuda_version,omitempty"`
	Driver      string `json:"driver_version,omitempty"`
}

// String describes the device in one line.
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

// Interposer is the CUDA interposer that a run was under, with its limits.
type Interposer struct {
	Name  string `json:"name"`
	Label string `json:"label"`
	// Model says that it imitates the costs of another interposer.
	Model bool `json:"model,omitempty"`
	// Loaded says that the interposer has a library, and that every rank had it mapped.
	Loaded bool `json:"loaded"`
	// Intercepts says whether a probe's CUDA calls went through it. Without a library it is absent.
	Intercepts     *bool     `json:"intercepts,omitempty"`
	Libraries      []Library `json:"libraries,omitempty"`
	MemoryBytes    int64     `json:"gpu_memory_bytes,omitempty"`
	ComputePercent int       `json:"gpu_compute_percent,omitempty"`
	Sharing
	// InheritedLibraries and InheritedLimits were in the environment before gorun started, as in a HAMi pod.
	InheritedLibraries []string `json:"inherited_libraries,omitempty"`
	InheritedLimits    []string `json:"inherited_limits,omitempty"`
}

// IsNone reports whether this is the interposer "none", which loads nothing and enforces no limit.
func (i Interposer) IsNone() bool { return i.Name == "none" }

// Library is a shared library that was preloaded into the ranks.
type Library struct {
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

// Case holds the measurements of one case of the workload. The job's time for a step is that of its slowest rank.
type Case struct {
	Name      string         `json:"name"`
	Skipped   string         `json:"skipped,omitempty"` // the reason
	Steps     int            `json:"steps,omitempty"`
	MSPerStep *stats.Summary `json:"ms_per_step,omitempty"`
	// Verified is absent if the answer was not checked.
	Verified *bool  `json:"verified,omitempty"`
	Wrong    string `json:"wrong_answer,omitempty"` // what the first failing rank found
	// WrongValues is summed over the ranks, if the workload counts them.
	WrongValues int64            `json:"wrong_values,omitempty"`
	Counters    map[string]int64 `json:"counters,omitempty"` // summed over the ranks
	// Phases are averaged over the ranks. Metrics summarise each step's mean over the ranks.
	Phases     map[string]Phase  `json:"phases,omitempty"`
	Metrics    map[string]Metric `json:"metrics,omitempty"`
	Efficiency *Efficiency       `json:"efficiency,omitempty"`
	Trace      string            `json:"trace,omitempty"` // the directory
	Telemetry  *Telemetry        `json:"telemetry,omitempty"`
	Stragglers []int             `json:"stragglers"`
	// Contended says that ranks shared a GPU or CPUs, so that their times may include waiting for a turn.
	Contended bool   `json:"contended,omitempty"`
	Ranks     []Rank `json:"ranks"`
}

// Rank holds one rank's measurements of a case.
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
	// LateMS is how much longer than its peers a straggler takes in each step. Other ranks have none.
	LateMS float64 `json:"late_ms,omitempty"`
}

// Waiting names the phase that gorun splits off communication: the time until the last rank reaches a collective.
const Waiting = "waiting"

// Phase is a part of a step that the workload marks, such as compute or communication.
type Phase struct {
	MS float64 `json:"ms"` // the mean over steps and ranks
	// PeakBytes is the most device memory that any rank had allocated during the phase.
	PeakBytes *int64 `json:"peak_bytes,omitempty"`
}

// Metric is a figure that the workload itself records, such as a bandwidth.
type Metric struct {
	Unit string `json:"unit"`
	stats.Summary
}

// Efficiency compares a step's floating-point work with the peak rate of its GPUs.
type Efficiency struct {
	// FLOPs and RecomputedFLOPs are for one step, summed over the ranks.
	FLOPs           float64 `json:"flops"`
	RecomputedFLOPs float64 `json:"recomputed_flops"`
	Precision       string  `json:"precision"`
	// TFLOPS is the achieved rate per GPU at the median step time, without recomputation.
	TFLOPS float64 `json:"tflops_per_gpu"`
	// The rest are absent if the GPU's peak is unknown. Hardware FLOPs utilisation (HFU) counts recomputation, and
	// model FLOPs utilisation (MFU) does not.
	PeakTFLOPS float64 `json:"peak_tflops,omitempty"`
	MFU        float64 `json:"mfu_pct,omitempty"`
	HFU        float64 `json:"hfu_pct,omitempty"`
}

// Provenance records where and when an isolation test or a hunt ran.
type Provenance struct {
	Schema   int       `json:"schema"`
	Gorun    string    `json:"gorun_version"`
	Started  time.Time `json:"started"`
	Device   Device    `json:"device"`
	Warnings []string  `json:"warnings"`
}
