package results

import "time"

// Manifest is sweep.json: what a sweep was asked to do, and on what. It holds no secret.
type Manifest struct {
	Schema  int       `json:"schema"`
	Gorun   string    `json:"gorun_version"`
	Started time.Time `json:"started"`
	// Options are the sweep's settings by flag name, from the command line and the file together.
	Options  map[string][]string `json:"options"`
	Rounds   int                 `json:"rounds"`
	Seed     uint64              `json:"seed"`
	Unit     string              `json:"unit"` // of the trials' values
	Higher   bool                `json:"higher_is_better,omitempty"`
	Device   Device              `json:"device"`
	Host     string              `json:"host"`
	Nodes    int                 `json:"nodes,omitempty"` // absent for one
	Variants []Interposer        `json:"variants"`        // the first is the baseline
	Cells    []Cell              `json:"cells"`
	Warnings []string            `json:"warnings"`
}

// Cell is one point on every axis but the interposer's. The variants are compared within a cell.
type Cell struct {
	Workload       string            `json:"workload"` // or the program's name
	Ranks          int               `json:"nproc"`
	Params         map[string]any    `json:"params"`
	Env            map[string]string `json:"env,omitempty"`
	MemoryBytes    int64             `json:"gpu_memory_bytes,omitempty"`
	ComputePercent int               `json:"gpu_compute_percent,omitempty"`
}

// Trial is one variant's fresh processes, in one round of one cell.
type Trial struct {
	Schema  int    `json:"schema"`
	Round   int    `json:"round"`
	Cell    int    `json:"cell"`    // an index into the manifest's cells
	Variant int    `json:"variant"` // and into its variants
	Error   string `json:"error,omitempty"`
	// Values holds, for each case, the mean of each turn. Turn i of every variant in a round came
	// at about the same time. A program has one case, with one value.
	Values map[string][]float64 `json:"values,omitempty"`
	// Result has the provenance, and a workload's cases.
	Result  Result              `json:"result"`
	Options map[string][]string `json:"options"`
	Log     string              `json:"log"` // relative to the sweep's directory
}

// Summary is what a sweep's trials show.
type Summary struct {
	Schema       int           `json:"schema"`
	Gorun        string        `json:"gorun_version"`
	Device       Device        `json:"device"`
	Unit         string        `json:"unit"`
	Nodes        int           `json:"nodes,omitempty"` // absent for one; a cell's nproc is node 0's
	Rounds       int           `json:"rounds"`
	Trials       int           `json:"trials"`
	Planned      int           `json:"planned_trials"`
	Variants     []Interposer  `json:"variants"`
	Rows         []Row         `json:"rows"`
	Comparisons  []Comparison  `json:"comparisons"`
	Interactions []Interaction `json:"interactions"`
	Failures     []Failure     `json:"failures"`
	Warnings     []string      `json:"warnings"`
}

// Row is one variant in one case of one cell.
type Row struct {
	Cell
	Case       string `json:"case"`
	Interposer string `json:"interposer"`
	Skipped    string `json:"skipped,omitempty"`
	// Value is the geometric mean of the rounds' values; it is absent if there are none.
	Value       float64   `json:"value,omitempty"`
	RoundValues []float64 `json:"round_values,omitempty"`

	CellIndex  int         `json:"-"`
	Variant    int         `json:"-"`
	Comparison *Comparison `json:"-"` // nil for the baseline, and without two rounds to pair
}

// Verdicts of a comparison.
const (
	Slower       = "slower"
	Faster       = "faster"
	NoDifference = "no difference"
	// Unsettled is an interval that misses 1, but not by enough for so many comparisons.
	Unsettled = "not settled"
	Throttled = "throttled"
	Void      = "void"
)

// Comparison is a variant against the baseline.
type Comparison struct {
	Cell
	Case       string `json:"case"`
	Baseline   string `json:"baseline"`
	Interposer string `json:"interposer"`
	Model      bool   `json:"model,omitempty"`
	// Ratio is the variant's time over the baseline's, and CI its 95% interval.
	Ratio float64    `json:"ratio"`
	CI    [2]float64 `json:"ci"`
	// Significant and P account for all of the sweep's comparisons, by Holm's method.
	Significant bool    `json:"significant"`
	P           float64 `json:"p"`
	Verdict     string  `json:"verdict"`
	// Visible is the smallest overhead, as a fraction, that the sweep would probably have found.
	Visible     float64   `json:"smallest_visible"`
	RoundRatios []float64 `json:"round_ratios,omitempty"`
	// AddedNS is the added time divided by a rank's launches.
	AddedNS   *float64    `json:"added_ns_per_launch,omitempty"`
	AddedNSCI *[2]float64 `json:"added_ns_per_launch_ci,omitempty"`
	// Share is throughput under a compute limit, as a percentage of an unlimited baseline's.
	Share   *float64    `json:"share_achieved_pct,omitempty"`
	ShareCI *[2]float64 `json:"share_achieved_pct_ci,omitempty"`
}

// Interaction says whether an interposer adds more to the combined step than to its two parts apart.
type Interaction struct {
	Cell
	Interposer string     `json:"interposer"`
	CombinedMS float64    `json:"combined_added_ms"`
	PartsMS    float64    `json:"parts_added_ms"`
	ExcessCI   [2]float64 `json:"excess_ms_ci"`
	Exceeds    bool       `json:"exceeds"`
}

// Failure is a variant's failed trials in one cell.
type Failure struct {
	Cell
	Interposer string `json:"interposer"`
	Trials     int    `json:"trials"`
	Error      string `json:"error"` // the first one's
	Log        string `json:"log"`
}

// Changes is how the comparisons of one sweep differ from those of an older one.
type Changes struct {
	Schema      int      `json:"schema"`
	Old         Device   `json:"old_device"`
	New         Device   `json:"new_device"`
	Comparisons []Change `json:"comparisons"`
	// Missing counts the old comparisons, and the new trials, that the new sweep lacks.
	Missing  int      `json:"missing"`
	Warnings []string `json:"warnings"`
}

// Change is a comparison whose Ratio is the new sweep's ratio over the old one's.
type Change struct {
	Comparison
	OldRatio float64 `json:"old_ratio"`
	NewRatio float64 `json:"new_ratio"`
}
