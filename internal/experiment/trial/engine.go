package trial

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gorun/gorun/internal/job"
)

const ranOneAtATime = "the variants do not fit in the device's memory together, " +
	"so they ran one after another and drift may affect them unequally"

// Engine runs trials.
type Engine struct {
	node  *job.Node
	nodes *Nodes
}

// NewEngine returns an engine for this node. If the experiment spans several, each of them must
// make the same calls in the same order.
func NewEngine(node *job.Node, nodes *Nodes) *Engine {
	return &Engine{node: node, nodes: nodes}
}

// Round is one trial of each of the variants that are compared.
type Round struct {
	Trials []*Trial
	// Random shuffles the trials and their turns.
	Random *rand.Rand
	// Turn is about how long a workload runs before the next one has its turn.
	Turn time.Duration
	// Sequential runs one trial after another, even if they could take turns.
	Sequential bool
	// Unverified lists the trials whose answers need no check.
	Unverified []*Trial
	// Ended, if not nil, is called as each trial ends, failed or not. Its error stops the round.
	Ended func(*Trial) error
}

// RunRound runs the round's trials in a shuffled order.
//
// A trial's failure goes in its Err, and the others go on. The returned error is for what stops
// them all, such as an interrupt or the loss of a node. Trials that it cuts short are not passed to Ended.
func (e *Engine) RunRound(ctx context.Context, round Round) error {
	trials := Shuffled(round.Random, round.Trials)

	for _, t := range trials {
		leave := e.nodes.enlist(ctx, t)
		defer leave()

		e.nodes.agree(ctx, t, nil) // it may be broken on one node only
	}

	groupSize := 1
	var warnings []string

	if round.allowsTurns() {
		if e.nodes.allTrue(ctx, fitTogether(trials)) {
			groupSize = len(trials)
		} else {
			warnings = append(warnings, ranOneAtATime)
		}
	}

	for together := range slices.Chunk(trials, groupSize) {
		group := &Group{engine: e, warnings: slices.Clone(warnings)}
		if err := group.runInRound(ctx, together, round); err != nil {
			return err
		}
	}

	return nil
}

// runInRound runs those of a round's trials that are alive together, and reports their end.
func (g *Group) runInRound(ctx context.Context, trials []*Trial, round Round) error {
	for _, t := range trials {
		g.start(ctx, t)
	}

	if first := trials[0]; first.Program != nil {
		g.engine.runProgram(ctx, first)
	} else {
		g.engine.takeTurns(ctx, trials, round)
	}

	g.end(ctx)

	if err := cmp.Or(context.Cause(ctx), g.engine.nodes.Err()); err != nil {
		return err
	}

	if round.Ended == nil {
		return nil
	}

	for _, t := range trials {
		if err := round.Ended(t); err != nil {
			return err
		}
	}

	return nil
}

// allowsTurns reports whether the round's trials may be alive together, given enough memory.
func (r Round) allowsTurns() bool {
	// A program cannot be paused between steps, and each MPS daemon needs the GPU to itself.
	needsToBeAlone := func(t *Trial) bool { return t.Program != nil || t.Request.MPS }

	return !r.Sequential && !r.hasComputeLimit() && !slices.ContainsFunc(r.Trials, needsToBeAlone)
}

// hasComputeLimit reports whether any of the round's trials is throttled. Such a job would save up
// its share while it waited for its turn, so the whole round is measured without breaks.
func (r Round) hasComputeLimit() bool {
	return slices.ContainsFunc(r.Trials, func(t *Trial) bool { return t.Request.Limits.ComputePercent != 0 })
}

// Shuffled returns the items in a random order, so that none always meets the coldest or the warmest GPU.
func Shuffled[T any](random *rand.Rand, items []T) []T {
	shuffled := make([]T, len(items))
	for to, from := range random.Perm(len(items)) {
		shuffled[to] = items[from]
	}

	return shuffled
}

// MaxSeed is the largest seed that an experiment takes.
const MaxSeed = 1<<31 - 1

// SeedOrRandom returns the user's seed or, for 0, a random one that the user could give back.
func SeedOrRandom(seed int) uint64 {
	return uint64(cmp.Or(seed, 1+rand.IntN(MaxSeed)))
}
