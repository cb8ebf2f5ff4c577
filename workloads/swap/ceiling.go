package swap

import (
	"context"
	"errors"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/kernels"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

// ceilingCopy does not follow the window or the block, so that tuning those cannot lower the yardstick.
const ceilingCopy = 128 << 20

// ceiling moves as many bytes as a switch does, both ways at once, in large copies that the host never touches.
func (s *swapper) ceiling() (c plugins.Case, err error) {
	const inSeed, outSeed = 2, 3
	words := min(ceilingCopy/4, s.budget.Len)
	pinned, err := cuda.Pinned[uint32](s.Context, 2*words)
	arriving, leaving := cuda.Allocate[uint32](s.Context, words, &err), cuda.Allocate[uint32](s.Context, words, &err)
	if err != nil {
		return c, err
	}
	source, target := pinned[:words], pinned[words:]
	for i := range source {
		source[i] = kernels.Pattern(i, inSeed)
	}
	c.Step = func(step *plugins.Step) (err error) {
		for left := s.budget.Len; left > 0 && err == nil; left -= words {
			count := min(words, left)
			err = errors.Join(
				s.On(s.in, func() error { return cuda.CopyIn(s.Context, arriving, source[:count]) }),
				s.On(s.out, func() error { return cuda.CopyOut(s.Context, target, leaving.Slice(0, count)) }))
		}
		err = errors.Join(err, s.On(s.in, s.Synchronize), s.On(s.out, s.Synchronize))
		took := step.Elapsed().Seconds()
		s.record(step, times{took, took}, 4*len(pinned))
		return err
	}
	c.Verify = func(context.Context) error {
		return errors.Join(s.Check("the copy on the device", arriving, inSeed, 0), synthetic.CheckHost("the copy on the host", target, outSeed))
	}
	return c, s.Fill(leaving, outSeed)
}
