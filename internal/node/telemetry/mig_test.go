package telemetry

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
)

// partitionedDriver returns a library with one MIG instance, MIG-ab, on which two processes run. As in
// NVML, the instance has memory and processes, and only the whole GPU has a clock.
func partitionedDriver(t *testing.T) *NVML {
	t.Helper()

	whole := &mock.Device{
		GetClockInfoFunc: func(nvml.ClockType) (uint32, nvml.Return) { return 1410, nvml.SUCCESS },
		GetCurrentClocksThrottleReasonsFunc: func() (uint64, nvml.Return) {
			return nvml.ClocksThrottleReasonSwPowerCap, nvml.SUCCESS
		},
	}

	instance := &mock.Device{
		GetDeviceHandleFromMigDeviceHandleFunc: func() (nvml.Device, nvml.Return) { return whole, nvml.SUCCESS },
		GetComputeRunningProcessesFunc: func() ([]nvml.ProcessInfo, nvml.Return) {
			return make([]nvml.ProcessInfo, 2), nvml.SUCCESS
		},
		GetMemoryInfo_v2Func: func() (nvml.Memory_v2, nvml.Return) { return nvml.Memory_v2{Used: 5}, nvml.SUCCESS },
		GetPcieThroughputFunc: func(nvml.PcieUtilCounter) (uint32, nvml.Return) {
			return 0, nvml.ERROR_INVALID_ARGUMENT
		},
		GetUtilizationRatesFunc: func() (nvml.Utilization, nvml.Return) {
			return nvml.Utilization{}, nvml.ERROR_INVALID_ARGUMENT
		},
	}

	return driverWith(t, "MIG-ab", instance)
}

// driverWith returns a library that has every function, and knows one device.
func driverWith(t *testing.T, knownUUID string, device nvml.Device) *NVML {
	t.Helper()

	symbols := &mock.ExtendedInterface{LookupSymbolFunc: func(string) error { return nil }}

	library, err := open(&mock.Interface{
		InitFunc:       func() nvml.Return { return nvml.SUCCESS },
		ExtensionsFunc: func() nvml.ExtendedInterface { return symbols },
		DeviceGetHandleByUUIDFunc: func(uuid string) (nvml.Device, nvml.Return) {
			if uuid != knownUUID {
				return nil, nvml.ERROR_NOT_FOUND
			}

			return device, nvml.SUCCESS
		},
	})
	if err != nil {
		t.Fatal(err)
	}

	return library
}

func TestAMIGInstanceIsFoundUnderEitherPrefix(t *testing.T) {
	library := partitionedDriver(t)

	for _, uuid := range []string{"MIG-ab", "GPU-ab"} {
		if count, err := library.Processes(uuid); count != 2 || err != nil {
			t.Errorf("%s has %d processes (%v), want 2", uuid, count, err)
		}
	}

	if _, err := library.Processes("GPU-cd"); err == nil || !strings.Contains(err.Error(), "GPU-cd") {
		t.Errorf("a GPU that NVML does not know must not pass for idle: %v", err)
	}
}

func TestAMIGInstanceHasItsOwnMemoryAndItsGPUsClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := partitionedDriver(t).Recorder([]string{"MIG-ab"})
		recorder.During(func() { time.Sleep(time.Second) })

		summary := recorder.Summary("MIG-ab")
		if summary.Memory.Peak != 5 || summary.Clock.Mean != 1410 || summary.Utilisation != nil {
			t.Errorf("%+v", summary)
		}

		if !slices.Equal(summary.ThrottleReasons, []string{"power cap"}) {
			t.Errorf("throttled for %q, want the power cap", summary.ThrottleReasons)
		}
	})
}

func TestMemoryThatNoListedProcessHoldsDoesNotPassForIdle(t *testing.T) {
	cases := []struct {
		name      string
		usedBytes uint64
		displays  int
		isHidden  bool
	}{
		{name: "idle", usedBytes: 4 << 20},
		{name: "a desktop", usedBytes: 1 << 30, displays: 1},
		{name: "another container", usedBytes: 12 << 30, isHidden: true},
	}

	for _, c := range cases {
		library := driverWith(t, "GPU-ab", &mock.Device{
			GetComputeRunningProcessesFunc: func() ([]nvml.ProcessInfo, nvml.Return) { return nil, nvml.SUCCESS },
			GetGraphicsRunningProcessesFunc: func() ([]nvml.ProcessInfo, nvml.Return) {
				return make([]nvml.ProcessInfo, c.displays), nvml.SUCCESS
			},
			GetMemoryInfo_v2Func: func() (nvml.Memory_v2, nvml.Return) {
				return nvml.Memory_v2{Used: c.usedBytes}, nvml.SUCCESS
			},
		})

		if count, err := library.Processes("GPU-ab"); count != 0 || (err != nil) != c.isHidden {
			t.Errorf("%s: %d processes, and the error %v", c.name, count, err)
		}
	}
}
