package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// The limits of each rank's trace.
const (
	MaxTraceSteps  = 10_000
	MaxTraceEvents = 10_000_000
)

// Trace says what to record.
type Trace struct {
	Dir       string
	Steps     int
	MaxEvents int
}

// Trace has every rank run steps of a case and write a trace of them, rank-N.json, on its own node. It returns the
// ranks' warnings.
func (s *Session) Trace(ctx context.Context, caseName string, trace Trace) ([]string, error) {
	if err := os.MkdirAll(trace.Dir, 0o777); err != nil {
		return nil, err
	}

	warnings := make([][]string, len(s.controllers))
	err := s.callRanks(ctx, "tracing case "+caseName, 0, func(ctx context.Context, c *controller) (err error) {
		warnings[c.localRank], err = c.trace(ctx, caseName, trace)
		return err
	})
	return slices.Concat(warnings...), err
}

func (c *controller) trace(ctx context.Context, caseName string, trace Trace) (warnings []string, err error) {
	offset, err := c.clockOffsetToRankZero(ctx)
	if err != nil {
		return nil, err
	}

	response, err := c.Workload.Trace(ctx, &pluginpb.TraceRequest{
		Case:          caseName,
		Steps:         int64(trace.Steps),
		MaxEvents:     int64(trace.MaxEvents),
		DelayNs:       int64(c.Delay),
		Path:          filepath.Join(trace.Dir, fmt.Sprintf("rank-%d.json", c.rank)),
		ClockOffsetNs: int64(offset),
	})
	if status.Code(err) == codes.Unimplemented {
		_ = os.Remove(trace.Dir) // only if it is empty
		return nil, fmt.Errorf("it cannot be traced (%s); leave out --trace", host.Message(err))
	}
	return response.GetWarnings(), err
}

// clockOffsetToRankZero returns the offset between this node's clock and rank 0's. The first rank of each node
// measures its offset from the store's clock, and the node's other ranks use that figure. The exchange also acts as
// a barrier.
func (c *controller) clockOffsetToRankZero(ctx context.Context) (_ time.Duration, err error) {
	var toStore time.Duration
	if c.localRank == 0 {
		toStore, err = c.store.ClockOffset(ctx)
		if err != nil {
			return 0, err
		}
	}

	offsets, err := c.allGatherDurations(ctx, "clock", toStore)
	if err != nil {
		return 0, err
	}

	firstOnNode := c.rank - c.localRank
	return offsets[firstOnNode] - offsets[0], nil
}
