package device

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/gorun/gorun/native/cuda"
	"github.com/gorun/gorun/native/tracing"
	"github.com/gorun/gorun/plugins"
)

// profiler is the [plugins.Profiler] of a rank that called [Open].
type profiler struct {
	rank   *plugins.Rank
	device *cuda.Context
}

func (profiler) Range(name string) func() {
	return tracing.Range(name)
}

func (p profiler) Trace(_ context.Context, trace plugins.Trace, step func() error) ([]string, error) {
	recording, err := tracing.Record(p.device.Device, trace.Steps, trace.MaxEvents, step)
	if err != nil {
		return nil, err
	}

	if err := p.write(recording, trace); err != nil {
		return nil, err
	}

	if recording.Dropped == 0 {
		return nil, nil
	}

	warning := fmt.Sprintf("the trace keeps each rank's first %d events; raise --trace-events for more",
		trace.MaxEvents)

	return []string{warning}, nil
}

// write saves the recording in the trace's file.
func (p profiler) write(recording *tracing.Recording, trace plugins.Trace) error {
	devices, err := cuda.Devices()
	if err != nil {
		return err
	}

	file, err := os.Create(trace.Path)
	if err != nil {
		return err
	}

	writeErr := recording.Write(file, tracing.Place{
		Rank:          p.rank.Rank,
		WorldSize:     p.rank.WorldSize,
		DeviceOrdinal: p.rank.DeviceOrdinal,
		RanksPerGPU:   (p.rank.LocalSize + len(devices) - 1) / len(devices),
		ClockOffset:   trace.ClockOffset,
	})
	closeErr := file.Close()

	if err := cmp.Or(writeErr, closeErr); err != nil {
		os.Remove(trace.Path) // a partial file would make the whole directory of traces unreadable
		return err
	}

	return nil
}
