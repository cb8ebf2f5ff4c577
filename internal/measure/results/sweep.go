package results

import "time"

// This file has what a sweep saves. What is concluded from it is in comparison.go.

// Manifest is sweep.json: what a sweep was asked to do, and on what. It holds no secret.
type Manifest struct {
	Schema  int       `json:"schema"`
	Gorun   string    `json:"gorun_version"`
	Started time.Time `json:"started"`
	// Options are the sweep's settings by flag name, from the command line and the file together.
	Options map[string][]string `json:"options"`
	Rounds  int                 `json:"rounds"`
	Seed    uint64              `json:"seed"`
	// Unit is that of the trials' values. Higher says that they are rates, not times.
	Unit   string `json:"unit"`
	Higher bool   `json:"higher_is_better,omitempty"`
	// Device and Host are node 0's.
	Device Device `json:"device"`
	Host   string `json:"host"`
	// Nodes is absent for one.
	Nodes int `json:"nodes,omitempty"`
	// Sources has one entry for each node. Older sweeps have none.
	Sources []Source `json:"sources,omitempty"`
	// Variants begins with the baseline.
	Variants []Interposer `json:"variants"`
	Cells    []Cell       `json:"cells"`
	Warnings []string     `json:"warnings"`
}

// Source says what a node ran, so that a resumed sweep can check that it runs the same.
type Source struct {
	// Directory is the working directory.
	Directory string       `json:"directory"`
	Files     []SourceFile `json:"files"`
}

// SourceFile is a workload plugin, a program, or a file that a program's arguments name.
type SourceFile struct {
	Name   string `json:"name"`
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
	// IsCode marks an executable or a script. Any other file may be the program's output.
	IsCode bool `json:"is_code"`
}

// Cell is one point on every axis but the interposer's. Variants are compared within a cell.
type Cell struct {
	// Workload is the workload's name, or the program's.
	Workload       string            `json:"workload"`
	Ranks          int               `json:"nproc"`
	Params         map[string]any    `json:"params"`
	Env            map[string]string `json:"env,omitempty"`
	MemoryBytes    int64             `json:"gpu_memory_bytes,omitempty"`
	ComputePercent int               `json:"gpu_compute_percent,omitempty"`
	Sharing
}

// NoDevice is the kind of device of a program that was given no CUDA driver, or that loaded none.
const NoDevice = "none"

// Trial is one variant's fresh processes, in one round of one cell.
type Trial struct {
	Schema int `json:"schema"`
	Round  int `json:"round"`
	// Cell and Variant are indexes into the manifest's lists.
	Cell    int    `json:"cell"`
	Variant int    `json:"variant"`
	Error   string `json:"error,omitempty"`
	// Values holds, for each case, the mean step of each turn. In a round, turn i of every variant
	// came at about the same time. A program has one case, with one value.
	Values map[string][]float64 `json:"values,omitempty"`
	// Driver is the kind of CUDA driver that the ranks were seen to load: "cuda", "cpu" or [NoDevice].
	// It is absent in older sweeps, and may be after a failure.
	Driver string `json:"cuda_driver,omitempty"`
	// Result says what ran and on what, and has a workload's cases.
	Result  Result              `json:"result"`
	Options map[string][]string `json:"options"`
	// Log is a path relative to the sweep's directory.
	Log string `json:"log"`
}

// InterceptsNothing reports whether there is a library, and a probe's CUDA calls did not go through it.
func (i Interposer) InterceptsNothing() bool {
	return i.Intercepts != nil && !*i.Intercepts
}
