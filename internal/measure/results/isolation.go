package results

// Isolation is the result of `gorun isolate`: how much of its expected share each victim achieves
// beside each neighbour, under each interposer.
type Isolation struct {
	Provenance
	// Rounds counts those that were completed.
	Rounds int `json:"rounds"`
	// Seed fixed the order of the interposers. Older results have none.
	Seed         uint64  `json:"seed,omitempty"`
	Threshold    float64 `json:"threshold"`
	P99Threshold float64 `json:"p99_threshold"`
	// Share is the victim's expected share, as a percentage of its throughput alone with no interposer.
	Share          int          `json:"gpu_compute_percent"`
	NeighbourShare int          `json:"neighbour_compute_percent"`
	Variants       []Interposer `json:"variants"`
	// Params holds each workload's parameters.
	Params     map[string]map[string]any `json:"params"`
	Victims    []string                  `json:"victims"`
	Neighbours []string                  `json:"neighbours"`
	Pairings   []Pairing                 `json:"pairings"`
	Promises   []Promise                 `json:"promises"`
	// Errors holds what stopped an interposer's jobs, by its label.
	Errors map[string]string `json:"errors,omitempty"`
}

// Alone stands in for the neighbour of a victim that runs with only its limits.
const Alone = "alone"

// Pairing is one victim beside one neighbour, under one interposer.
type Pairing struct {
	Interposer string `json:"interposer"`
	Victim     string `json:"victim"`
	Neighbour  string `json:"neighbour"`
	Throughput Kept   `json:"throughput"`
	P99        Kept   `json:"p99"`
	// StarvedRounds counts those in which the neighbour had to be paused for the victim to finish.
	// If there are any, both fractions are 0.
	StarvedRounds int `json:"starved_rounds,omitempty"`
}

// Kept is the fraction of its expected share that a victim achieved, as the geometric mean of the
// rounds. Higher is better, for a p99 too.
type Kept struct {
	Fraction float64 `json:"kept"`
	// CI is the 95% interval. It is absent with one round.
	CI     *[2]float64 `json:"ci,omitempty"`
	Failed bool        `json:"failed"`
}

// Promise is one direct check that an interposer enforces a limit.
type Promise struct {
	Interposer string `json:"interposer"`
	// Limit is "memory" or "compute", and Kind is the kind of allocation or of launch.
	Limit string `json:"limit"`
	Kind  string `json:"kind"`
	// Promised is the limit, and Got is what the job obtained. They are bytes or percentages.
	Promised float64 `json:"promised"`
	Got      float64 `json:"got"`
	Failed   bool    `json:"failed"`
	// Problem says what else went wrong. A kind that the driver lacks is a problem, but not a failure.
	Problem string `json:"problem,omitempty"`
}

// Failures counts the pairings, the limit checks and the interposers that failed.
func (i *Isolation) Failures() (pairings, limitChecks, interposers int) {
	for _, pairing := range i.Pairings {
		if pairing.Throughput.Failed || pairing.P99.Failed {
			pairings++
		}
	}

	for _, check := range i.Promises {
		if check.Failed {
			limitChecks++
		}
	}

	return pairings, limitChecks, len(i.Errors)
}
