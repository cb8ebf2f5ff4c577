package compare

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/measure/stats/inference"
)

const (
	measureThroughput = "throughput"
	measureP99        = "p99"
)

// figure is one of a pairing's two fractions.
type figure struct {
	interposer, victim, neighbour, measure string
}

// Isolations sets each figure of a new isolation test against the same one of an old test. Both
// are fractions of a baseline from their own run, so the two need not come from the same machine.
func Isolations(before, after *results.Isolation) *results.IsolationChanges {
	changes := &results.IsolationChanges{
		Schema:   results.Schema,
		Old:      before.Device,
		New:      after.Device,
		Pairings: []results.PairingChange{},
		Broken:   newlyBroken(before, after),
		Warnings: isolationWarnings(before, after),
	}

	order, oldFigures := figuresOf(before)
	_, newFigures := figuresOf(after)

	for _, f := range order {
		current, found := newFigures[f]
		if !found {
			changes.Missing++

			continue
		}

		change := results.PairingChange{
			Interposer: f.interposer,
			Victim:     f.victim,
			Neighbour:  f.neighbour,
			Measure:    f.measure,
			Old:        oldFigures[f],
			New:        current,
		}
		estimateSlowdown(&change, before.Rounds, after.Rounds)
		changes.Pairings = append(changes.Pairings, change)
	}

	if unmatched := len(oldFigures) + len(newFigures) - 2*len(changes.Pairings); unmatched > 0 {
		changes.Warnings = append(changes.Warnings, fmt.Sprintf(
			"%d figures are in only one of the tests; labels, victims and neighbours must match", unmatched))
	}

	return changes
}

func figuresOf(isolation *results.Isolation) (order []figure, values map[figure]results.Kept) {
	values = map[figure]results.Kept{}

	for _, p := range isolation.Pairings {
		add := func(measure string, value results.Kept) {
			f := figure{interposer: p.Interposer, victim: p.Victim, neighbour: p.Neighbour, measure: measure}
			order = append(order, f)
			values[f] = value
		}

		add(measureThroughput, p.Throughput)

		if !p.P99.Unmeasured {
			add(measureP99, p.P99)
		}
	}

	return order, values
}

func estimateSlowdown(change *results.PairingChange, oldRounds, newRounds int) {
	old, current := change.Old, change.New
	if isStarved(old) || isStarved(current) {
		return
	}

	change.Slowdown = new(old.Fraction / current.Fraction)

	if !hasInterval(old, oldRounds) || !hasInterval(current, newRounds) {
		return
	}

	oldEstimate := inference.LogRatioOf(old.Fraction, *old.CI, oldRounds)
	newEstimate := inference.LogRatioOf(current.Fraction, *current.CI, newRounds)

	_, interval := oldEstimate.Minus(newEstimate).Ratio()
	change.CI = &interval
}

func isStarved(k results.Kept) bool {
	return k.Fraction <= 0
}

func hasInterval(k results.Kept, rounds int) bool {
	return rounds >= 2 && k.CI != nil && k.CI[0] > 0 && k.CI[1] >= k.CI[0]
}

// newlyBroken describes the jobs and the limit checks that have failed, and did not before.
func newlyBroken(before, after *results.Isolation) []string {
	broken := []string{}

	for _, label := range slices.Sorted(maps.Keys(after.Errors)) {
		if before.Errors[label] == "" {
			broken = append(broken, "the jobs under "+label+" failed")
		}
	}

	for _, check := range after.Promises {
		passedBefore := slices.ContainsFunc(before.Promises, func(old results.Promise) bool {
			isSame := old.Interposer == check.Interposer && old.Limit == check.Limit && old.Kind == check.Kind

			return isSame && !old.Failed
		})

		if check.Failed && passedBefore {
			broken = append(broken,
				fmt.Sprintf("%s breaks its %s limit with %s", check.Interposer, check.Limit, check.Kind))
		}
	}

	return broken
}

func isolationWarnings(before, after *results.Isolation) []string {
	warnings := []string{}

	if before.Device != after.Device {
		warnings = append(warnings, fmt.Sprintf("the hardware differs (%s, then %s), so a change may be the machine's",
			before.Device, after.Device))
	}

	hasSameShares := before.Share == after.Share && before.NeighbourShare == after.NeighbourShare
	hasSameSharing := before.VictimSharing == after.VictimSharing && before.NeighbourSharing == after.NeighbourSharing

	if !hasSameShares || !hasSameSharing {
		warnings = append(warnings, "the tenants' shares or priorities differ, so a change may come from those")
	}

	if tenantsOf(before) != tenantsOf(after) {
		warnings = append(warnings, "the tenants' parameters or commands differ, so a change may come from those")
	}

	return warnings
}

// tenantsOf is equal for tests that ran the same work.
func tenantsOf(isolation *results.Isolation) string {
	return fmt.Sprint(isolation.Params, isolation.Programs)
}

// CheckUsedCUDA returns an error if one of a test's programs was not seen to use the GPU.
func CheckUsedCUDA(isolation *results.Isolation) error {
	if isolation.Programs == nil || len(isolation.Programs.WithoutCUDA) == 0 {
		return nil
	}

	return failure.Errorf(failure.Undecided, "isolation was not tested: no CUDA call was seen in %s",
		strings.Join(isolation.Programs.WithoutCUDA, ", "))
}

// CheckIsolations applies the gate to each victim's slowdown. Whatever the budget, it fails if a
// victim is newly starved, or a limit is newly broken. Tests that have nothing in common are an
// error even with no budget.
func (g Gate) CheckIsolations(changes *results.IsolationChanges, before, after *results.Isolation) error {
	if g.Budget != nil && len(changes.Broken) > 0 {
		return failure.Errorf(failure.Other, "isolation is worse: %s", changes.Broken[0])
	}

	if len(changes.Pairings) == 0 {
		return failure.Errorf(failure.Undecided, "the two isolation tests have no pairing in common")
	}

	if g.Budget == nil {
		return nil
	}

	for _, isolation := range []*results.Isolation{before, after} {
		if err := CheckUsedCUDA(isolation); err != nil {
			return err
		}
	}

	counted := slices.DeleteFunc(slices.Clone(changes.Pairings), func(c results.PairingChange) bool {
		return !g.counts(c, after)
	})

	if err := g.checkSlowdowns(counted); err != nil {
		return err
	}

	if changes.Missing > 0 {
		return undecidedf("%d of the old test's figures are missing from the new one", changes.Missing)
	}

	g.Say("passed: every victim has its expected share, or has slowed by less than " + g.budgetText())

	return nil
}

// counts reports whether a change is the gate's concern. A victim is not owed more than its
// expected share, however much it had before.
func (g Gate) counts(c results.PairingChange, after *results.Isolation) bool {
	isUnjudged := c.Measure == measureP99 && after.P99Threshold == 0
	hasItsShare := c.New.CI != nil && c.New.CI[0]*(1+*g.Budget) >= 1

	return !isUnjudged && !hasItsShare && !isStarved(c.Old)
}

func (g Gate) checkSlowdowns(changes []results.PairingChange) error {
	maxRatio := 1 + *g.Budget

	// A certain failure comes before any doubt.
	for _, c := range changes {
		if isStarved(c.New) {
			return failure.Errorf(failure.Other, "isolation is worse: %s is starved", describePairing(c))
		}

		if c.CI != nil && c.CI[0] > maxRatio {
			return failure.Errorf(failure.Other, "over %s: %s", g.budgetText(), describeSlowdown(c))
		}
	}

	for _, c := range changes {
		if c.CI == nil {
			return undecidedf("%s has no interval; each test needs two --rounds or more", describePairing(c))
		}

		if c.CI[1] >= maxRatio {
			return undecidedf("%s lies within the interval of %s; add --rounds", g.budgetText(), describeSlowdown(c))
		}
	}

	return nil
}

func describePairing(c results.PairingChange) string {
	company := "beside " + c.Neighbour
	if c.Neighbour == results.Alone {
		company = "alone"
	}

	return fmt.Sprintf("%s %s under %s", c.Victim, company, c.Interposer)
}

func describeSlowdown(c results.PairingChange) string {
	return fmt.Sprintf("the %s of %s (a slowdown of %+.1f%% to %+.1f%%)",
		c.Measure, describePairing(c), 100*(c.CI[0]-1), 100*(c.CI[1]-1))
}
