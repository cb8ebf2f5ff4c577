package results

import "time"

// Provenance says what made a result of isolate or hunt.
type Provenance struct {
	Schema   int       `json:"schema"`
	Gorun    string    `json:"gorun_version"`
	Started  time.Time `json:"started"`
	Device   Device    `json:"device"`
	Warnings []string  `json:"warnings"`
}

// Isolation is what victims keep beside neighbours, under each interposer.
type Isolation struct {
	Provenance
	Rounds       int     `json:"rounds"` // those that were completed
	Threshold    float64 `json:"threshold"`
	P99Threshold float64 `json:"p99_threshold"`
	// Share is the victim's promise, in percent of its throughput alone with no interposer.
	Share          int                       `json:"gpu_compute_percent"`
	NeighbourShare int                       `json:"neighbour_compute_percent"`
	Variants       []Interposer              `json:"variants"`
	Params         map[string]map[string]any `json:"params"` // by workload
	Victims        []string                  `json:"victims"`
	Neighbours     []string                  `json:"neighbours"`
	Pairings       []Pairing                 `json:"pairings"`
	Promises       []Promise                 `json:"promises"`
	// Errors holds what stopped an interposer's jobs, by its label.
	Errors map[string]string `json:"errors,omitempty"`
}

// Alone stands for the neighbour of a victim that has only its limits.
const Alone = "alone"

// Pairing is one victim beside one neighbour.
type Pairing struct {
	Interposer string `json:"interposer"`
	Victim     string `json:"victim"`
	Neighbour  string `json:"neighbour"`
	Throughput Kept   `json:"throughput"`
	P99        Kept   `json:"p99"`
}

// Kept is a fraction of what was promised, as the geometric mean of the rounds. More is better, for a p99 too.
type Kept struct {
	Fraction float64     `json:"kept"`
	CI       *[2]float64 `json:"ci,omitempty"` // 95%; absent with one round
	Failed   bool        `json:"failed"`
}

// Promise is one direct check of a limit.
type Promise struct {
	Interposer string `json:"interposer"`
	Limit      string `json:"limit"` // "memory" or "compute"
	Kind       string `json:"kind"`  // of allocation or of launch
	// Promised and Got are bytes or percent.
	Promised float64 `json:"promised"`
	Got      float64 `json:"got"`
	Failed   bool    `json:"failed"`
	// Problem says what else went wrong. It is no failure if the driver lacks the kind.
	Problem string `json:"problem,omitempty"`
}

// Failures counts the pairings, promises and interposers that failed.
func (i *Isolation) Failures() (pairings, promises, interposers int) {
	for _, p := range i.Pairings {
		if p.Throughput.Failed || p.P99.Failed {
			pairings++
		}
	}
	for _, p := range i.Promises {
		if p.Failed {
			promises++
		}
	}
	return pairings, promises, len(i.Errors)
}

// Hunt is what a search of a workload's parameters found.
type Hunt struct {
	Provenance
	Workload   string     `json:"workload"`
	Interposer Interposer `json:"interposer"`
	// Collapse names the metric that was watched; without it the hunt was for overhead.
	Collapse  string    `json:"collapse,omitempty"`
	Threshold float64   `json:"threshold"`
	Seed      uint64    `json:"seed"`
	Searched  []string  `json:"searched"` // the parameters
	Trials    int       `json:"trials"`
	Findings  []Finding `json:"findings"`
	// Failures holds the first few trials that failed or ran out of time.
	Failures []FailedTrial `json:"failures"`
}

// Finding is a confirmed anomaly.
type Finding struct {
	// Ratio is time over the baseline's or, for a collapse, the metric at the defaults over the metric here.
	Ratio float64    `json:"ratio"`
	CI    [2]float64 `json:"ci"`
	// Minimised is false if the budget ran out first; the conditions are then only one point.
	Minimised  bool        `json:"minimised"`
	Conditions []Condition `json:"conditions"`
	Command    string      `json:"command"`
}

// Condition is a parameter that matters. A number has a bound or two, and anything else has values.
type Condition struct {
	Name    string   `json:"name"`
	AtLeast string   `json:"at_least,omitempty"`
	AtMost  string   `json:"at_most,omitempty"`
	OneOf   []string `json:"one_of,omitempty"`
	// Samples shows how the ratio follows this parameter, with the others held.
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
