package collectives

import (
	"context"

	"github.com/gorun/gorun/native/collective"
	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/plugins/device"
	"github.com/gorun/gorun/workloads/synthetic"
)

// junkSeed seeds the values that overwrite a result, so that an earlier call's cannot pass the check.
const junkSeed = -1

// bench is one rank's device and communicator.
type bench struct {
	gpu          *synthetic.Device
	rank         *plugins.Rank
	communicator *collective.Communicator
	callsPerStep int
	// Every case uses the start of these two.
	sendBuffer    cuda.Buffer[float32]
	receiveBuffer cuda.Buffer[float32]
}

func setup(ctx context.Context, rank *plugins.Rank) (map[string]plugins.Case, error) {
	calls := map[string]call{}
	largest := 0
	for _, name := range rank.Cases {
		c, err := parseCall(name)
		if err != nil {
			return nil, err
		}
		calls[name] = c
		largest = max(largest, c.floats)
	}
	if largest == 0 {
		return nil, nil // every case was skipped
	}

	b, err := newBench(ctx, rank, largest)
	if err != nil {
		return nil, err
	}

	cases := map[string]plugins.Case{}
	for name, c := range calls {
		cases[name] = plugins.Case{
			Align:  func() error { return b.runOnce(c) },
			Step:   func(step *plugins.Step) error { return b.step(c, step) },
			Verify: func(context.Context) error { return b.verify(c) },
		}
	}

	return cases, nil
}

func newBench(ctx context.Context, rank *plugins.Rank, floats int) (*bench, error) {
	gpu, err := synthetic.Open(rank)
	if err != nil {
		return nil, err
	}

	communicator, err := device.Connect(ctx, rank, gpu.Context)
	if err != nil {
		return nil, err
	}

	b := &bench{gpu: gpu, rank: rank, communicator: communicator, callsPerStep: rank.Params.Int("calls")}
	b.sendBuffer = cuda.Allocate[float32](gpu.Context, floats, &err)
	b.receiveBuffer = cuda.Allocate[float32](gpu.Context, floats, &err)

	return b, err
}

// buffers returns a call's two buffers. In place, the smaller is this rank's part of the larger.
func (b *bench) buffers(c call) (send, receive cuda.Buffer[float32]) {
	send = b.sendBuffer.Slice(0, c.floats)
	receive = b.receiveBuffer.Slice(0, c.floats)
	if c.inPlace {
		receive = send
	}

	partLen := c.floats / b.rank.WorldSize
	partStart := b.rank.Rank * partLen

	switch c.operation {
	case collective.AllGather:
		send = send.Slice(partStart, partStart+partLen)
	case collective.ReduceScatter:
		receive = receive.Slice(partStart, partStart+partLen)
	}

	return send, receive
}

// runOnce makes the call on fresh values, and waits for it.
func (b *bench) runOnce(c call) error {
	send, receive := b.buffers(c)

	return cuda.InOrder(
		func() error { return b.gpu.FillSmall(receive, junkSeed) },
		func() error { return b.gpu.FillSmall(send, b.rank.Rank) },
		func() error { return b.communicator.Do(c.operation, send, receive) },
		b.gpu.Synchronize,
	)
}

// step queues the calls, waits for them, and records nccl-tests' columns.
func (b *bench) step(c call, step *plugins.Step) error {
	send, receive := b.buffers(c)
	for range b.callsPerStep {
		if err := b.communicator.Do(c.operation, send, receive); err != nil {
			return err
		}
	}
	if err := b.gpu.Synchronize(); err != nil {
		return err
	}

	secondsPerCall := step.Elapsed().Seconds() / float64(b.callsPerStep)
	step.EndPhase(plugins.Communication)

	gigabytesPerSecond := floatBytes * float64(c.floats) / 1e9 / secondsPerCall
	step.Record("time", "us", 1e6*secondsPerCall)
	step.Record("algbw", "GB/s", gigabytesPerSecond)
	step.Record("busbw", "GB/s", gigabytesPerSecond*c.busFactor(b.rank.WorldSize))

	return nil
}

// verify checks a call of its own. The timed calls cannot be checked, because in place each one
// takes the previous one's result as its input.
func (b *bench) verify(c call) error {
	if err := b.runOnce(c); err != nil {
		return err
	}

	_, receive := b.buffers(c)
	got, err := receive.Download()
	if err != nil {
		return err
	}

	return c.check(got, b.rank.Rank, b.rank.WorldSize)
}
