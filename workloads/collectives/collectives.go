// Package collectives is the workload that times each collective over a range of sizes, as nccl-tests does.
package collectives

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
	"github.com/gorun/gorun/workloads/synthetic"
)

// names are in the order of collective's operations.
var names = []string{"all-reduce", "all-gather", "reduce-scatter", "broadcast", "all-to-all", "send-receive"}

const (
	defaultSteps = 5
	mostSizes    = 200
	// spoilt seeds what a result is overwritten with before the call that is checked.
	spoilt = -1
)

// Workload expands each case into OPERATION/BYTES and, where there is such a form, OPERATION/BYTES/in-place.
var Workload = plugins.Workload{
	Name:    "collectives",
	Summary: "Each collective over a range of sizes, with nccl-tests' columns.",
	Cases:   names,
	Params: []plugins.Param{
		plugins.Size("min-bytes", 8, "the first size").Range(4, 1<<36),
		plugins.Size("max-bytes", 128<<20, "the last size").Range(4, 1<<36).OnCPU(256 << 10),
		plugins.Float("factor", 2, "each size over the one before").Range(1.01, 1024).OnCPU(8),
		plugins.Int("calls", 20, "calls a step, which are queued together").Range(1, 10_000),
	},
	Plan:  plan,
	Setup: setup,
}

// call is one case: an operation on a size, which is that of its larger buffer.
type call struct {
	operation collective.Operation
	floats    int
	inPlace   bool
}

func (c call) name() string {
	return fmt.Sprintf("%s/%d%s", names[c.operation], 4*c.floats, map[bool]string{true: "/in-place"}[c.inPlace])
}

func parseCall(name string) (call, error) {
	parts := append(strings.Split(name, "/"), "", "")
	bytes, err := strconv.Atoi(parts[1])
	if !slices.Contains(names, parts[0]) || err != nil {
		return call{}, fmt.Errorf("%q is no case of the plan", name)
	}
	return call{collective.Operation(slices.Index(names, parts[0])), bytes / 4, parts[2] != ""}, nil
}

func (c call) divides() bool {
	return c.operation == collective.AllGather || c.operation == collective.ReduceScatter || c.operation == collective.AllToAll
}

// busFactor turns the algorithm's bandwidth into what each link carries, which does not depend on the ranks.
func (c call) busFactor(ranks int) float64 {
	others := float64(ranks-1) / float64(ranks)
	if c.operation == collective.AllReduce {
		return 2 * others
	} else if c.divides() {
		return others
	}
	return 1
}

func plan(job plugins.Job) (plugins.Plan, error) {
	low, high, factor := job.Params.Int("min-bytes"), job.Params.Int("max-bytes"), job.Params.Float("factor")
	if low > high {
		return plugins.Plan{}, fmt.Errorf("--min-bytes %d is above --max-bytes %d", low, high)
	}
	var sizes []int
	for bytes := float64(low); int(bytes) <= high; bytes *= factor {
		if sizes = append(sizes, int(bytes)/4); len(sizes) > mostSizes {
			return plugins.Plan{}, fmt.Errorf("that is more than %d sizes; raise --factor", mostSizes)
		}
	}
	plan := plugins.Plan{Steps: defaultSteps, Skipped: map[string]string{}}
	if job.WorldSize == 1 {
		for _, name := range job.Cases {
			plan.Skipped[name] = "with one rank a collective does nothing; use --nproc 2 or more"
		}
		return plan, nil
	}
	for _, name := range job.Cases {
		cases := casesOf(collective.Operation(slices.Index(names, name)), sizes, job.WorldSize)
		if len(cases) == 0 {
			cases, plan.Skipped[name] = []string{name}, "no size has a float for each rank; raise --max-bytes"
		}
		plan.Cases = append(plan.Cases, cases...)
	}
	plan.DeviceBytes = 2 * 4 * int64(sizes[len(sizes)-1])
	return plan, device.CheckCollectives(job)
}

func casesOf(operation collective.Operation, sizes []int, ranks int) (cases []string) {
	for _, floats := range sizes {
		c := call{operation: operation, floats: floats}
		if c.divides() {
			c.floats -= floats % ranks
		}
		if c.floats == 0 || slices.Contains(cases, c.name()) {
			continue
		}
		cases = append(cases, c.name())
		if c.inPlace = true; operation != collective.AllToAll && operation != collective.SendReceive {
			cases = append(cases, c.name())
		}
	}
	return cases
}

// bench is one rank's buffers, which every case uses the start of.
type bench struct {
	*synthetic.Device
	rank          *plugins.Rank
	communicator  *collective.Communicator
	first, second cuda.Buffer[float32]
}

func setup(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	b, cases, largest := &bench{rank: rank}, map[string]plugins.Case{}, 0
	for _, name := range rank.Cases {
		c, err := parseCall(name)
		if err != nil {
			return nil, err
		}
		largest, cases[name] = max(largest, c.floats), b.caseOf(c)
	}
	if largest == 0 {
		return nil, nil
	}
	var err error
	if b.Device, err = synthetic.Open(rank); err != nil {
		return nil, err
	}
	b.communicator, err = device.Connect(ctx, rank, b.Context)
	b.first, b.second = cuda.Allocate[float32](b.Context, largest, &err), cuda.Allocate[float32](b.Context, largest, &err)
	return cases, err
}

func (b *bench) buffers(c call) (send, receive cuda.Buffer[float32]) {
	send, receive = b.first.Slice(0, c.floats), b.second.Slice(0, c.floats)
	if c.inPlace {
		receive = send
	}
	part := c.floats / b.rank.WorldSize
	switch c.operation {
	case collective.AllGather:
		send = send.Slice(b.rank.Rank*part, (b.rank.Rank+1)*part)
	case collective.ReduceScatter:
		receive = receive.Slice(b.rank.Rank*part, (b.rank.Rank+1)*part)
	}
	return send, receive
}

// once makes the call on fresh values, and waits for it.
func (b *bench) once(c call) error {
	send, receive := b.buffers(c)
	return cuda.InOrder(
		func() error { return b.FillSmall(receive, spoilt) },
		func() error { return b.FillSmall(send, b.rank.Rank) },
		func() error { return b.communicator.Do(c.operation, send, receive) },
		b.Synchronize)
}

func (b *bench) caseOf(c call) plugins.Case {
	calls := b.rank.Params.Int("calls")
	return plugins.Case{
		Align: func() error { return b.once(c) },
		Step: func(step *plugins.Step) (err error) {
			send, receive := b.buffers(c)
			for i := 0; i < calls && err == nil; i++ {
				err = b.communicator.Do(c.operation, send, receive)
			}
			err = cmp.Or(err, b.Synchronize())
			seconds := step.Elapsed().Seconds() / float64(calls)
			step.EndPhase(plugins.Communication)
			algorithm := 4 * float64(c.floats) / 1e9 / seconds
			step.Record("time", "us", 1e6*seconds)
			step.Record("algbw", "GB/s", algorithm)
			step.Record("busbw", "GB/s", algorithm*c.busFactor(b.rank.WorldSize))
			return err
		},
		// In place, the timed calls feed on their own results; so the check is a call of its own.
		Verify: func(context.Context) error {
			_, receive := b.buffers(c)
			errCall := b.once(c)
			got, err := receive.Download()
			if err = errors.Join(errCall, err); err != nil {
				return err
			}
			return c.check(got, b.rank.Rank, b.rank.WorldSize)
		},
	}
}

func (c call) check(got []float32, rank, ranks int) error {
	var wrong plugins.WrongValues
	for i, value := range got {
		if want := c.expected(i, rank, ranks); value != want {
			if wrong.Count++; wrong.Count == 1 {
				wrong.First = fmt.Sprintf("element %d is %g, and should be %g", i, value, want)
			}
		}
	}
	if wrong.Count > 0 {
		return &wrong
	}
	return nil
}

func (c call) expected(i, rank, ranks int) (sum float32) {
	part := c.floats / ranks
	switch c.operation {
	case collective.AllGather:
		return synthetic.SmallInteger(i%part, i/part)
	case collective.Broadcast:
		return synthetic.SmallInteger(i, 0)
	case collective.AllToAll:
		return synthetic.SmallInteger(rank*part+i%part, i/part)
	case collective.SendReceive:
		return synthetic.SmallInteger(i, (rank+ranks-1)%ranks)
	case collective.ReduceScatter:
		i += rank * part
	}
	for peer := range ranks {
		sum += synthetic.SmallInteger(i, peer)
	}
	return sum
}
