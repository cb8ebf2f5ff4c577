package results

import "slices"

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
	Share            int          `json:"gpu_compute_percent"`
	NeighbourShare   int          `json:"neighbour_compute_percent"`
	VictimSharing    Sharing      `json:"victim_sharing,omitzero"`
	NeighbourSharing Sharing      `json:"neighbour_sharing,omitzero"`
	Variants         []Interposer `json:"variants"`
	// Params holds each workload's parameters.
	Params     map[string]map[string]any `json:"params"`
	Victims    []string                  `json:"victims"`
	Neighbours []string                  `json:"neighbours"`
	Pairings   []Pairing                 `json:"pairings"`
	Promises   []Promise                 `json:"promises"`
	// Programs is nil if every tenant is a workload.
	Programs *IsolatedPrograms `json:"programs,omitempty"`
	// Errors holds what stopped an interposer's jobs, by its label.
	Errors map[string]string `json:"errors,omitempty"`
}

// IsolatedPrograms describes the tenants that are programs.
type IsolatedPrograms struct {
	Victims    []NamedCommand `json:"victims"`
	Neighbours []NamedCommand `json:"neighbours"`
	// Metric is empty if the victims were timed by the wall clock.
	Metric         string `json:"metric,omitempty"`
	HigherIsBetter bool   `json:"higher_is_better,omitempty"`
	P99Metric      string `json:"p99_metric,omitempty"`
	// WithoutCUDA names those that were not seen to load a CUDA driver.
	WithoutCUDA []string `json:"without_cuda,omitempty"`
}

// NamedCommand is a shell command, and its name in the matrix.
type NamedCommand struct {
	Name    string `json:"name"`
	Command string `json:"command"`
}

// MeasuresP99 reports whether a victim's pairings have a p99. A program's have one only if it prints it.
func (i *Isolation) MeasuresP99(victim string) bool {
	if i.Programs == nil || i.Programs.P99Metric != "" {
		return true
	}

	return !slices.ContainsFunc(i.Programs.Victims, func(c NamedCommand) bool { return c.Name == victim })
}

// Alone stands in for the neighbour of a victim that runs with only its limits.
const Alone = "alone"

// Pairing is one victim beside one neighbour, under one interposer.
type Pairing struct {
	Interposer string `json:"interposer"`
	Victim     string `json:"victim"`
	Neighbour  string `json:"neighbour"`
	Throughput Kept   `json:"throughput"`
	P99        Kept   `json:"p99,omitzero"`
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
	// Unmeasured leaves it out of the JSON. See [Isolation.MeasuresP99].
	Unmeasured bool `json:"-"`
}

// IsZero is for the tag omitzero.
func (k Kept) IsZero() bool {
	return k.Unmeasured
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

// IsolationChanges is how an isolation test differs from an older one.
type IsolationChanges struct {
	Schema   int             `json:"schema"`
	Old      Device          `json:"old_device"`
	New      Device          `json:"new_device"`
	Pairings []PairingChange `json:"pairings"`
	// Broken describes the limit checks and the interposers' jobs that fail now, and did not before.
	Broken []string `json:"broken"`
	// Missing counts the old test's figures that the new one lacks.
	Missing  int      `json:"missing"`
	Warnings []string `json:"warnings"`
}

// PairingChange is one figure of a pairing, in both tests.
type PairingChange struct {
	Interposer string `json:"interposer"`
	Victim     string `json:"victim"`
	Neighbour  string `json:"neighbour"`
	// Measure is "throughput" or "p99".
	Measure string `json:"measure"`
	Old     Kept   `json:"old"`
	New     Kept   `json:"new"`
	// Slowdown is the old fraction over the new one. It is absent if the victim was starved in either.
	Slowdown *float64 `json:"slowdown,omitempty"`
	// CI is its 95% interval. It needs two rounds of each test.
	CI *[2]float64 `json:"ci,omitempty"`
}
