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

type profiler struct {
	rank   *plugins.Rank
	device *cuda.Context
}

func (profiler) Range(name string) func() { return tracing.Range(name) }

func (p profiler) Trace(_ context.Context, trace plugins.Trace, step func() error) (warnings []string, err error) {
	recording, err := tracing.Record(p.device.Device, trace.Steps, trace.MaxEvents, step)
	if err != nil {
		return nil, err
	}
	if recording.Dropped > 0 {
		warnings = append(warnings, fmt.Sprintf("the trace keeps each rank's first %d events; raise --trace-events for more", trace.MaxEvents))
	}
	devices, err := cuda.Devices()
	if err != nil {
		return nil, err
	}
	file, err := os.Create(trace.Path)
	if err != nil {
		return nil, err
	}
	err = recording.Write(file, tracing.Place{
		Rank: p.rank.Rank, WorldSize: p.rank.WorldSize, DeviceOrdinal: p.rank.DeviceOrdinal,
		RanksPerGPU: (p.rank.LocalSize + len(devices) - 1) / len(devices), ClockOffset: trace.ClockOffset,
	})
	if err = cmp.Or(err, file.Close()); err != nil {
		os.Remove(trace.Path) // half a trace would spoil the reading of the others
	}
	return warnings, err
}
