package swap

import (
	"context"
	"errors"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/kernels"
	"github.com/gorun/gorun/plugins"
	"github.com/gorun/gorun/workloads/synthetic"
)

const (
	// ceilingCopyBytes does not depend on --window or --block, so that tuning those cannot lower the ceiling.
	ceilingCopyBytes = 128 << 20

	// The seeds of the data in each direction. The working sets have 0 and 1.
	inSeed  = 2
	outSeed = 3
)

// ceiling measures the most that the bus can carry. It moves as many bytes as a switch does, in both
// directions at once, in large copies between buffers that the host never touches.
type ceiling struct {
	gpu       *synthetic.Device
	setLen    int // in words
	copyLen   int // likewise
	inStream  cuda.Stream
	outStream cuda.Stream

	deviceTarget cuda.Buffer[uint32]
	deviceSource cuda.Buffer[uint32]

	// These exist only between pin and unpin.
	hostSource cuda.Host[uint32]
	hostTarget cuda.Host[uint32]
	freePinned func() error
}

// allocate makes the streams, and the buffers on the device.
func (c *ceiling) allocate() error {
	gpu := c.gpu
	c.copyLen = min(ceilingCopyBytes/wordBytes, c.setLen)

	var err error
	for _, stream := range []*cuda.Stream{&c.inStream, &c.outStream} {
		*stream, err = gpu.NewStream()
		if err != nil {
			return err
		}
	}

	c.deviceTarget = cuda.Allocate[uint32](gpu.Context, c.copyLen, &err)
	c.deviceSource = cuda.Allocate[uint32](gpu.Context, c.copyLen, &err)
	if err != nil {
		return err
	}

	return gpu.Fill(c.deviceSource, outSeed)
}

// pin makes the buffers on the host, unless they exist.
func (c *ceiling) pin() error {
	if c.freePinned != nil {
		return nil
	}

	pinned, free, err := cuda.PinnedForNow[uint32](c.gpu.Context, 2*c.copyLen)
	if err != nil {
		return err
	}
	c.hostSource = pinned[:c.copyLen]
	c.hostTarget = pinned[c.copyLen:]
	c.freePinned = free

	for i := range c.hostSource {
		c.hostSource[i] = kernels.Pattern(i, inSeed)
	}

	return nil
}

// unpin frees the buffers on the host, if they exist.
func (c *ceiling) unpin() error {
	free := c.freePinned
	if free == nil {
		return nil
	}
	c.freePinned = nil

	return free()
}

func (c *ceiling) step(step *plugins.Step) error {
	gpu := c.gpu
	setLen := c.setLen

	for remaining := setLen; remaining > 0; remaining -= c.copyLen {
		if err := c.copyBothWays(min(c.copyLen, remaining)); err != nil {
			return err
		}
	}

	for _, stream := range []cuda.Stream{c.inStream, c.outStream} {
		if err := gpu.On(stream, gpu.Synchronize); err != nil {
			return err
		}
	}

	seconds := step.Elapsed().Seconds()
	pinnedBytes := wordBytes * (len(c.hostSource) + len(c.hostTarget))
	recordSwitch(step, setLen, switchTimes{out: seconds, in: seconds}, pinnedBytes)

	return nil
}

// copyBothWays queues one copy of this many words in each direction.
func (c *ceiling) copyBothWays(length int) error {
	gpu := c.gpu
	copyIn := func() error { return cuda.CopyIn(gpu.Context, c.deviceTarget, c.hostSource[:length]) }
	copyOut := func() error { return cuda.CopyOut(gpu.Context, c.hostTarget, c.deviceSource.Slice(0, length)) }

	if err := gpu.On(c.inStream, copyIn); err != nil {
		return err
	}

	return gpu.On(c.outStream, copyOut)
}

func (c *ceiling) verify(context.Context) error {
	return errors.Join(
		c.gpu.Check("the copy on the device", c.deviceTarget, inSeed, 0),
		synthetic.CheckHost("the copy on the host", c.hostTarget, outSeed),
	)
}
