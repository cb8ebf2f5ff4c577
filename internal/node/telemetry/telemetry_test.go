package telemetry

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"github.com/gorun/gorun/internal/measure/results"
)

// oldDriver returns a library without the memory and clock functions, whose GPUs are at their power
// cap and do not support utilisation. A mock panics on a call that it was not given, as a missing
// symbol would end the process.
func oldDriver(t *testing.T) *NVML {
	t.Helper()

	kilobytes := map[nvml.PcieUtilCounter]uint32{nvml.PCIE_UTIL_RX_BYTES: 55_600_000, nvml.PCIE_UTIL_TX_BYTES: 7}

	gpu := &mock.Device{
		GetPcieThroughputFunc: func(counter nvml.PcieUtilCounter) (uint32, nvml.Return) {
			time.Sleep(20 * time.Millisecond) // as the real call does

			return kilobytes[counter], nvml.SUCCESS
		},
		GetDeviceHandleFromMigDeviceHandleFunc: func() (nvml.Device, nvml.Return) {
			return nil, nvml.ERROR_INVALID_ARGUMENT
		},
		GetUtilizationRatesFunc: func() (nvml.Utilization, nvml.Return) {
			return nvml.Utilization{}, nvml.ERROR_NOT_SUPPORTED
		},
		GetCurrentClocksThrottleReasonsFunc: func() (uint64, nvml.Return) {
			return nvml.ClocksThrottleReasonGpuIdle | nvml.ClocksThrottleReasonSwPowerCap, nvml.SUCCESS
		},
	}

	symbols := &mock.ExtendedInterface{LookupSymbolFunc: func(symbol string) error {
		if symbol == "nvmlDeviceGetMemoryInfo_v2" || symbol == "nvmlDeviceGetClockInfo" {
			return errors.New("undefined symbol")
		}

		return nil
	}}

	library, err := open(&mock.Interface{
		InitFunc:                  func() nvml.Return { return nvml.SUCCESS },
		DeviceGetHandleByUUIDFunc: func(string) (nvml.Device, nvml.Return) { return gpu, nvml.SUCCESS },
		ExtensionsFunc:            func() nvml.ExtendedInterface { return symbols },
	})
	if err != nil {
		t.Fatal(err)
	}

	return library
}

func TestReadingsAreConvertedOrAbsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := oldDriver(t).Recorder([]string{"a", "b"})
		recorder.During(func() { time.Sleep(time.Second) })

		one := recorder.Summary("a")
		if one.PCIeRX.Peak != 55.6e9 || one.PCIeTX.Mean != 7000 {
			t.Errorf("PCIe traffic %+v and %+v, want 55.6e9 and 7000", one.PCIeRX, one.PCIeTX)
		}

		if one.Utilisation != nil || one.Memory != nil || one.Clock != nil {
			t.Errorf("what the driver lacks must be absent: %+v", one)
		}

		if *one.Throttled != 100 || !slices.Equal(one.ThrottleReasons, []string{"power cap"}) {
			t.Errorf("throttled %v%% for %q, want 100%% for the power cap", *one.Throttled, one.ThrottleReasons)
		}

		both := results.CombineTelemetry([]*results.Telemetry{one, recorder.Summary("b")})
		if both.PCIeRX.Mean != 111.2e9 || both.PCIeSeries[0].TX != 14000 || both.Memory != nil {
			t.Errorf("two GPUs together: %+v", both)
		}

		if unknown := recorder.Summary("c"); unknown != nil {
			t.Errorf("a GPU that was not recorded: %+v", unknown)
		}
	})
}

func TestSampleThatOutlastsTheWorkIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := oldDriver(t).Recorder([]string{"a"})
		recorder.During(func() { time.Sleep(30 * time.Millisecond) })

		if summary := recorder.Summary("a"); summary != nil {
			t.Errorf("a sample of 40 ms was kept for work of 30 ms: %+v", summary)
		}
	})
}
