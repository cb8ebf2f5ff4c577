package results

// Hunt is the result of `gorun hunt`: what a search of a workload's parameters found.
type Hunt struct {
	Provenance
	Workload   string     `json:"workload"`
	Interposer Interposer `json:"interposer"`
	// Collapse names the metric that was watched. Without it, the hunt was for overhead.
	Collapse  string  `json:"collapse,omitempty"`
	Threshold float64 `json:"threshold"`
	Seed      uint64  `json:"seed"`
	// Searched names the parameters that were varied.
	Searched []string  `json:"searched"`
	Trials   int       `json:"trials"`
	Findings []Finding `json:"findings"`
	// Failures holds the first few trials that failed or ran out of time.
	Failures []FailedTrial `json:"failures"`
}

// Finding is a confirmed anomaly.
type Finding struct {
	// Ratio is the time over the baseline's or, for a collapse, the metric at the defaults over the
	// metric here. CI is its 95% interval.
	Ratio float64    `json:"ratio"`
	CI    [2]float64 `json:"ci"`
	// Minimised is false if the budget ran out first. The conditions then describe only one point.
	Minimised  bool        `json:"minimised"`
	Conditions []Condition `json:"conditions"`
	// Command reproduces the finding.
	Command string `json:"command"`
}

// Condition is a parameter that matters. A number has one or two bounds, and anything else has OneOf.
type Condition struct {
	Name    string   `json:"name"`
	AtLeast string   `json:"at_least,omitempty"`
	AtMost  string   `json:"at_most,omitempty"`
	OneOf   []string `json:"one_of,omitempty"`
	// Samples shows how the ratio follows this parameter, with the others fixed.
	Samples []Sample `json:"samples,omitempty"`
}

// Sample is the ratio at one value.
type Sample struct {
	Value string  `json:"value"`
	Ratio float64 `json:"ratio"`
}

// FailedTrial is a point that could not be measured.
type FailedTrial struct {
	Error   string `json:"error"`
	Command string `json:"command"`
}
