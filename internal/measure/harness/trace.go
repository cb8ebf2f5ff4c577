package harness

import (
	"context"
	"encoding/json"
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

// The limits of a trace, for each rank.
const (
	MaxTraceSteps  = 10_000
	MaxTraceEvents = 10_000_000
)

// Trace says what to record.
type Trace struct {
	Dir              string
	Steps, MaxEvents int
}

// Trace has every rank run steps of a case and write them to its own file, on its own node.
func (s *Session) Trace(ctx context.Context, name string, trace Trace) ([]string, error) {
	if err := os.MkdirAll(trace.Dir, 0o777); err != nil {
		return nil, err
	}
	warnings := make([][]string, len(s.drivers))
	err := s.each(ctx, "tracing case "+name, 0, func(ctx context.Context, d *driver) error {
		offset, err := d.offsetToRankZero(ctx)
		if err != nil {
			return err
		}
		response, err := d.Workload.Trace(ctx, &pluginpb.TraceRequest{
			Case: name, Steps: int64(trace.Steps), MaxEvents: int64(trace.MaxEvents), DelayNs: int64(d.Delay),
			Path: filepath.Join(trace.Dir, fmt.Sprintf("rank-%d.json", d.rank)), ClockOffsetNs: int64(offset),
		})
		if status.Code(err) == codes.Unimplemented {
			_ = os.Remove(trace.Dir) // only if it is empty
			return fmt.Errorf("it cannot be traced (%s); leave out --trace", host.Message(err))
		}
		warnings[d.index] = response.GetWarnings()
		return err
	})
	return slices.Concat(warnings...), err
}

// offsetToRankZero goes by way of the store's clock. A node's ranks share a clock, so all take the
// figure that its first rank measured. It also lines the ranks up.
func (d *driver) offsetToRankZero(ctx context.Context) (offset time.Duration, err error) {
	if d.index == 0 {
		if offset, err = d.store.ClockOffset(ctx); err != nil {
			return 0, err
		}
	}
	all, err := d.store.AllGather(ctx, "clock", fmt.Append(nil, int64(offset)))
	if err != nil {
		return 0, err
	}
	var ours, theirs time.Duration
	if err := json.Unmarshal(all[d.rank-d.index], &ours); err != nil {
		return 0, err
	}
	err = json.Unmarshal(all[0], &theirs)
	return ours - theirs, err
}
