package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/job/mpi"
	"github.com/gorun/gorun/internal/job/stacks"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
)

const loopback = "127.0.0.1"

// An extension is one concern of a launch, such as torchrun's variables or the interposer. It
// changes nothing itself: it returns what it contributes, and [newLaunchPlan] merges that in.
// An extension that does not apply to the job returns the zero contribution. One that fails has
// cleaned up after itself.
type extension func(ctx context.Context, input planInput) (contribution, error)

// planInput is all that an extension may know.
type planInput struct {
	node    *Node
	request Request
	// program is nil for a workload.
	program *ProgramRequest
	// device is nil for a program that does not depend on it: starting CUDA to look takes a while.
	device *hardware.Device
	// stdin is gorun's standard input, or nil if the ranks get none.
	stdin *os.File
	// dryRun says that the plan will only be printed, so no daemon, socket or log file is wanted.
	dryRun bool

	// [newLaunchPlan] fills these in.
	world launcher.World
	env   []string // every rank's environment, as the extensions so far have left it
}

// contribution is what one extension adds to the launch plan.
type contribution struct {
	env      []string // KEY=VALUE, for every rank
	unset    []string // the names of variables that no rank gets
	preloads []string // libraries that go before those already in LD_PRELOAD
	// ranks is empty, or has an entry for each local rank.
	ranks    []rankContribution
	warnings []string
	// channelCopy, if not zero, is a second descriptor for each rank's channel.
	channelCopy int
	// cleanup, if not nil, is called once the ranks have ended.
	cleanup func() error

	services
}

// rankContribution is what an extension adds for one rank.
type rankContribution struct {
	env            []string
	cpus           []int
	stdin          launcher.Input
	stdout, stderr launcher.Route
	channel        *os.File // becomes the rank's descriptor 3
}

// services are what extensions leave running beside the ranks, for the monitor and the results to consult.
type services struct {
	interposer *interpose.Setup
	mps        *hardware.MPS  // nil without --mps
	agents     *stacks.Agents // nil without --hang-timeout
	pmi        *mpi.Server    // nil for a workload
}

// launchPlan is everything that one attempt's ranks on this node start with.
type launchPlan struct {
	launcher.Plan
	services

	world    launcher.World
	channels []*os.File // by local rank; launcher.Start closes them
	warnings []string
	cleanups []func() error
}

// newLaunchPlan merges the extensions' contributions, in order: a later variable replaces an earlier
// one of the same name. The caller must close the plan.
func newLaunchPlan(ctx context.Context, input planInput, extensions []extension) (*launchPlan, error) {
	request := input.request
	plan := &launchPlan{
		Plan:  launcher.Plan{Env: os.Environ(), Grace: request.Grace, Scratch: input.node.Scratch.Dir},
		world: request.Placement.World,
	}

	if plan.world.Size == 0 {
		if err := plan.placeAlone(request.Ranks); err != nil {
			return nil, err
		}
	}

	plan.Specs = make([]launcher.Spec, request.Ranks)
	for local := range plan.Specs {
		plan.Specs[local].Rank = plan.world.FirstRank + local
	}

	input.world = plan.world

	for _, extend := range extensions {
		input.env = plan.Env

		added, err := extend(ctx, input)
		if err != nil {
			return nil, errors.Join(err, plan.close())
		}

		plan.merge(added)
	}

	plan.warnOfLostCap(request)

	return plan, nil
}

// warnOfLostCap looks at the merged plan, because several extensions decide which GPUs a rank sees.
func (p *launchPlan) warnOfLostCap(request Request) {
	common, _ := launcher.LookupEnv(p.Env, visibleDevicesVariable)

	for _, rank := range p.Specs {
		own, _ := launcher.LookupEnv(rank.Env, visibleDevicesVariable)

		if warning := interpose.HAMiCapWarning(request.Interposer, request.Limits, cmp.Or(own, common)); warning != "" {
			p.warnings = append(p.warnings, warning)

			return
		}
	}
}

// placeAlone gives a job that is part of no attempt, such as an experiment's trial, a world of its own.
func (p *launchPlan) placeAlone(ranks int) error {
	port, reservation, err := launcher.ReservePort()
	if err != nil {
		return err
	}

	p.onClose(reservation.Close)
	p.world = launcher.World{
		Size:       ranks,
		LocalSize:  ranks,
		Nodes:      1,
		MasterAddr: loopback,
		MasterPort: port,
		RunID:      rand.Text(),
	}

	return nil
}

func (p *launchPlan) merge(added contribution) {
	if len(added.env) > 0 {
		p.Env = launcher.MergeEnv(p.Env, added.env)
	}

	p.Env = slices.DeleteFunc(p.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")

		return slices.Contains(added.unset, name)
	})
	p.Env = interpose.WithPreloads(p.Env, added.preloads)

	for local, rank := range added.ranks {
		p.mergeRank(local, rank)
	}

	p.ChannelCopy = cmp.Or(added.channelCopy, p.ChannelCopy)
	p.interposer = cmp.Or(added.interposer, p.interposer)
	p.mps = cmp.Or(added.mps, p.mps)
	p.agents = cmp.Or(added.agents, p.agents)
	p.pmi = cmp.Or(added.pmi, p.pmi)
	p.warnings = append(p.warnings, added.warnings...)

	if added.cleanup != nil {
		p.onClose(added.cleanup)
	}
}

func (p *launchPlan) mergeRank(local int, added rankContribution) {
	spec := &p.Specs[local]
	spec.Env = append(spec.Env, added.env...)
	spec.Stdin = cmp.Or(added.stdin, spec.Stdin)
	spec.Stdout = cmp.Or(added.stdout, spec.Stdout)
	spec.Stderr = cmp.Or(added.stderr, spec.Stderr)

	if len(added.cpus) > 0 {
		spec.CPUs = added.cpus
	}

	if added.channel != nil {
		p.channels = append(p.channels, added.channel)
	}
}

// onClose adds a step to the plan's clean-up.
func (p *launchPlan) onClose(cleanup func() error) {
	p.cleanups = append(p.cleanups, cleanup)
}

// close cleans up in reverse order. The ranks must have ended.
func (p *launchPlan) close() error {
	var errs []error

	for _, cleanup := range slices.Backward(p.cleanups) {
		errs = append(errs, cleanup())
	}

	p.cleanups = nil

	return errors.Join(errs...)
}

// forEachRank returns a contribution's entries for the job's local ranks.
func (in planInput) forEachRank(entry func(local int) rankContribution) []rankContribution {
	ranks := make([]rankContribution, in.request.Ranks)
	for local := range ranks {
		ranks[local] = entry(local)
	}

	return ranks
}
