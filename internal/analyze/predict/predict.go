// Package predict says how a job would run on a cluster, from one of its ranks on one GPU.
//
// The rank runs unmodified over a stand-in for NCCL (native/ncclsim), which asks a session (session.go) how long
// each collective takes, and holds the GPU's stream for that long. Compute, scheduling and memory are real.
//
//  1. A step is a cycle of the script's calls to its optimizers (internal/job/pyhook), or else of its collectives
//     (steps.go). A workload's steps are its own (workload.go).
//  2. Steps are measured in phases (phases.go). The first gives the step time. In each later one, one more process
//     group's collectives take no time, and what the step gains is that group's exposed communication.
//  3. For a pipeline, that is done for a rank of each stage, and the schedule is replayed (pipeline.go).
package predict

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/network"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

// DefaultStall leaves time for torch.compile, during which a script makes no collective.
const DefaultStall = 10 * time.Minute

// Request is a job to predict.
type Request struct {
	Model *network.Model
	Job   network.Job

	// Exactly one of Program and Workload is set. Only the command, or the workload's name, parameters and case, count.
	Program  *job.ProgramRequest
	Workload *job.WorkloadRequest

	Device string
	Env    []string
	// MemoryBytes, if not 0, is the target GPU's memory, in place of the model's.
	MemoryBytes int64
	// Steps, if not 0, is how many steps each phase measures.
	Steps int
	// TraceDir, if not empty, is the absolute path of a directory that gets a trace of a few more steps.
	TraceDir string
	// AllowWrites lets a program change the real files.
	AllowWrites bool
	// Stall is how long the rank may go without a collective or a step.
	Stall time.Duration
}

// Name returns the program's or the workload's.
func (r Request) Name() string {
	if r.Program != nil {
		return r.Program.Name
	}

	return r.Workload.Workload
}

var (
	// errOutOfMemory ends a run that reached its memory cap.
	errOutOfMemory = errors.New("out of memory")
	// errFinished ends a run that has given enough steps. It is no failure.
	errFinished = errors.New("enough steps were measured")
)

// Prediction is a request that has been checked.
type Prediction struct {
	Request

	// Rank is what the one real rank runs under.
	Rank job.Request

	node   *job.Node
	device *hardware.Device
	// targetBytes is the memory of the cluster's GPU. The cap is lower if this machine's GPU is smaller.
	targetBytes int64
}

// New finds every mistake that can be found before the rank starts.
func New(ctx context.Context, node *job.Node, request Request) (*Prediction, error) {
	if err := request.Model.Check(request.Job); err != nil {
		return nil, err
	}

	device, err := node.Device(ctx, request.Device, request.Env)
	if err != nil {
		return nil, err
	}

	if request.Program != nil && device.Kind == hardware.CPU && request.Device != hardware.CPU {
		return nil, failure.Usagef("predicting a program needs a GPU, and none was found; pass --device cpu to try " +
			"it on the CPU driver, or ask about one --collective")
	}

	ownBytes := device.GPUs[0].Memory
	p := &Prediction{Request: request, node: node, device: device}
	p.Stall = cmp.Or(p.Stall, DefaultStall)
	p.targetBytes = cmp.Or(request.MemoryBytes, int64(request.Model.GPUMemory.Bytes), ownBytes)

	p.Rank = job.Request{
		Ranks:      1,
		Device:     device.Kind,
		Env:        request.Env,
		Grace:      job.TrialGrace,
		Interposer: interpose.Request{Name: "optimized", Label: "optimized"},
	}
	p.Rank.Limits.MemoryBytes = min(p.targetBytes, ownBytes)

	if request.Program != nil {
		return p, p.checkOverlay(ctx)
	}

	return p, nil
}

// Run predicts the job. The rank prints to files, and say tells the user what the rank is doing.
// A job that does not fit the target GPU is a result, not an error.
func (p *Prediction) Run(ctx context.Context, files launcher.Files, say func(string)) (*Result, error) {
	ranks, err := p.measureRanks(ctx, files, say)

	switch {
	case err == nil:
		return p.result(ranks)
	case !errors.Is(err, errOutOfMemory):
		return nil, err
	case p.isOwnGPUSmaller():
		return nil, fmt.Errorf("%s ran out of memory at this device's %s, so gorun cannot tell whether it fits the "+
			"target's %s; predict on a GPU as large", p.Name(),
			units.FormatSize(p.Rank.Limits.MemoryBytes), units.FormatSize(p.targetBytes))
	default:
		return p.newResult(), nil
	}
}

// isOwnGPUSmaller allows for the little by which cards of one kind, and their drivers, differ.
func (p *Prediction) isOwnGPUSmaller() bool {
	const tolerance = 0.99

	return float64(p.Rank.Limits.MemoryBytes) < tolerance*float64(p.targetBytes)
}

// measureRanks measures rank 0 and, if it is part of a pipeline, a rank of each other stage.
func (p *Prediction) measureRanks(
	ctx context.Context, files launcher.Files, say func(string),
) ([]*measurement, error) {
	first := p.newMeasurement(0, say)
	first.wantsTrace = p.TraceDir != ""

	if p.Workload != nil {
		return []*measurement{first}, p.measureWorkload(ctx, first, files.Stderr)
	}

	if err := p.measureProgram(ctx, first, files); err != nil {
		return nil, err
	}

	ranks := []*measurement{first}
	others := slices.DeleteFunc(slices.Clone(first.pipelineRanks), func(rank int) bool { return rank == 0 })

	for _, rank := range others {
		say(fmt.Sprintf("running the pipeline's rank %d, %d of %d", rank, len(ranks)+1, len(others)+1))

		stage := p.newMeasurement(rank, say)
		if err := p.measureProgram(ctx, stage, files); err != nil {
			return nil, fmt.Errorf("as rank %d: %w", rank, err)
		}

		ranks = append(ranks, stage)
	}

	return ranks, nil
}

// rankRequest returns the request for a run as one rank of the job.
func (p *Prediction) rankRequest(rank int, socket string) job.Request {
	request := p.Rank
	request.StandIn = &job.StandIn{
		Socket: socket,
		World: launcher.World{
			Size:      p.Job.Ranks(),
			LocalSize: p.Job.GPUsPerNode,
			FirstRank: rank,
			Node:      rank / p.Job.GPUsPerNode,
			Nodes:     p.Job.Nodes,
		},
	}

	return request
}

// refusal is the error for something that the job does and gorun cannot model.
func refusal(format string, args ...any) error {
	return failure.Usagef("cannot predict this job: "+format, args...)
}
