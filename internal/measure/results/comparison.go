package results

// Summary is what a sweep's trials show.
type Summary struct {
	Schema int    `json:"schema"`
	Gorun  string `json:"gorun_version"`
	Device Device `json:"device"`
	Unit   string `json:"unit"`
	// Nodes is absent for one. With several, a cell's rank count is node 0's.
	Nodes  int `json:"nodes,omitempty"`
	Rounds int `json:"rounds"`
	// Trials counts those that were saved, failed ones included.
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
	// Skipped is the workload's reason for not running the case.
	Skipped string `json:"skipped,omitempty"`
	// Value is the geometric mean of RoundValues. It is absent if there are none.
	Value       float64   `json:"value,omitempty"`
	RoundValues []float64 `json:"round_values,omitempty"`

	// CellIndex and Variant are indexes into the manifest's lists.
	CellIndex int `json:"-"`
	Variant   int `json:"-"`
	// Comparison is nil for the baseline, and without two rounds to pair.
	Comparison *Comparison `json:"-"`
}

// The verdicts of a comparison.
const (
	Slower       = "slower"
	Faster       = "faster"
	NoDifference = "no difference"
	// Unsettled is an interval that excludes 1, but not by enough for so many comparisons.
	Unsettled = "not settled"
	// Throttled is a comparison under a compute limit, whose slowdown is not overhead.
	Throttled = "throttled"
	// Void is an invalid comparison: it shows nothing about the interposer.
	Void = "void"
)

// The reasons for which a comparison is invalid.
const (
	InterceptsNothing = "intercepts nothing"
	NoCUDACall        = "no CUDA call was seen"
	NotLoaded         = "the interposer was not loaded"
)

// Comparison is a variant against the baseline.
type Comparison struct {
	Cell
	Case       string `json:"case"`
	Baseline   string `json:"baseline"`
	Interposer string `json:"interposer"`
	// Model says that one side only imitates an interposer.
	Model bool `json:"model,omitempty"`
	// Ratio is the variant's time over the baseline's, and CI its 95% interval.
	Ratio float64    `json:"ratio"`
	CI    [2]float64 `json:"ci"`
	// Significant and P allow for all of the sweep's comparisons, by Holm's method.
	Significant   bool    `json:"significant"`
	P             float64 `json:"p"`
	Verdict       string  `json:"verdict"`
	InvalidReason string  `json:"invalid_reason,omitempty"`
	// WithoutCUDA says that one side never loaded a CUDA driver. No gate passes such a comparison.
	WithoutCUDA bool `json:"without_cuda,omitempty"`
	// Visible is the smallest overhead, as a fraction, that the sweep would find four times in five.
	Visible     float64   `json:"smallest_visible"`
	RoundRatios []float64 `json:"round_ratios,omitempty"`
	// AddedNS is the added time divided by one rank's launches.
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

// Failure sums up a variant's failed trials in one cell.
type Failure struct {
	Cell
	Interposer string `json:"interposer"`
	Trials     int    `json:"trials"`
	// Error and Log are the first failed trial's.
	Error string `json:"error"`
	Log   string `json:"log"`
}

// Changes is how the comparisons of one sweep differ from those of an older one.
type Changes struct {
	Schema      int      `json:"schema"`
	Old         Device   `json:"old_device"`
	New         Device   `json:"new_device"`
	Comparisons []Change `json:"comparisons"`
	// Missing counts the old comparisons, and the planned trials, that the new sweep lacks.
	Missing  int      `json:"missing"`
	Warnings []string `json:"warnings"`
}

// Change is a comparison whose Ratio is the new sweep's ratio over the old sweep's.
type Change struct {
	Comparison
	OldRatio float64 `json:"old_ratio"`
	NewRatio float64 `json:"new_ratio"`
}
