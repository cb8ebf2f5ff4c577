package isolate

import (
	"math"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats"
	"github.com/gorun/gorun/internal/measure/stats/inference"
)

// cell is a place in one interposer's matrix.
type cell struct {
	interposer string
	victim     string
	neighbour  string
}

// tally collects the rounds of one cell.
type tally struct {
	// For each round, the logarithm of the fraction of the expected share that was achieved.
	logThroughputs []float64
	logP99s        []float64

	starvedRounds int
}

func (t *tally) add(expected, got timing) {
	t.logThroughputs = append(t.logThroughputs, math.Log(expected.mean/got.mean))

	if got.p99 != 0 {
		t.logP99s = append(t.logP99s, math.Log(expected.p99/got.p99))
	}
}

// tallyOf returns the tally of a victim beside a neighbour, and makes it on first use.
func (r *runner) tallyOf(victim tenant, neighbour string) *tally {
	at := cell{interposer: victim.interposerLabel(), victim: victim.name(), neighbour: neighbour}
	if r.tallies[at] == nil {
		r.tallies[at] = &tally{}
	}

	return r.tallies[at]
}

// pairings summarises the cells that have been measured, in the order in which the user named them.
func (r *runner) pairings() []results.Pairing {
	pairings := []results.Pairing{}
	columns := append([]string{results.Alone}, r.Result.Neighbours...)

	for _, s := range r.subjects {
		for _, victim := range r.Result.Victims {
			for _, neighbour := range columns {
				at := cell{interposer: s.interposer.Label, victim: victim, neighbour: neighbour}
				if rounds := r.tallies[at]; rounds != nil {
					pairings = append(pairings, r.pairing(at, rounds))
				}
			}
		}
	}

	return pairings
}

func (r *runner) pairing(at cell, rounds *tally) results.Pairing {
	pairing := results.Pairing{
		Interposer:    at.interposer,
		Victim:        at.victim,
		Neighbour:     at.neighbour,
		Throughput:    achieved(rounds.logThroughputs, rounds.starvedRounds, r.Request.Threshold),
		P99:           results.Kept{Unmeasured: true},
		StarvedRounds: rounds.starvedRounds,
	}

	if r.Result.MeasuresP99(at.victim) {
		pairing.P99 = achieved(rounds.logP99s, rounds.starvedRounds, r.Request.P99Threshold)
	}

	return pairing
}

// achieved returns the geometric mean of the rounds, judged against the threshold. A starved round
// counts as 0, which makes the mean 0.
func achieved(logFractions []float64, starvedRounds int, threshold float64) results.Kept {
	if starvedRounds > 0 {
		return results.Kept{Failed: threshold > 0}
	}

	fraction := math.Exp(stats.Mean(logFractions))
	result := results.Kept{Fraction: fraction, Failed: fraction < threshold}

	if len(logFractions) > 1 {
		_, interval := inference.EstimateMean(logFractions).Ratio()
		result.CI = &interval
	}

	return result
}
