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
	arriving, leaving := cuda.Allocate[uint32](s.Context, words, &err), cuda.Allocate[uint32](s.Context, words, &err)
	if err != nil {
		return c, err
	}
	var source, target cuda.Host[uint32]
	c.Align = func() error {
		if s.freeCeiling != nil {
			return nil
		}
		pinned, free, err := cuda.PinnedForNow[uint32](s.Context, 2*words)
		if err != nil {
			return err
		}
		source, target, s.freeCeiling = pinned[:words], pinned[words:], free
		for i := range source {
			source[i] = kernels.Pattern(i, inSeed)
		}
		return nil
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
		s.record(step, times{took, took}, 8*words)
		return err
	}
	c.Verify = func(context.Context) error {
		return errors.Join(s.Check("the copy on the device", arriving, inSeed, 0), synthetic.CheckHost("the copy on the host", target, outSeed))
	}
	return c, s.Fill(leaving, outSeed)
}

// leaveCeiling unpins its buffers, so that the other cases hold only the pinned memory that they report.
func (s *swapper) leaveCeiling() error {
	free := s.freeCeiling
	if s.freeCeiling = nil; free == nil {
		return nil
	}
	return free()
}
