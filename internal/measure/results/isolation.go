package results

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
	// StarvedRounds counts those in which the neighbour had to be paused for the victim to finish. With any, nothing was kept.
	StarvedRounds int `json:"starved_rounds,omitempty"`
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
