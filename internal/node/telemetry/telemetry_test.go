package telemetry

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"github.com/gorun/gorun/internal/measure/results"
)

// A mock panics on a call that it was not given, as a missing symbol would end the process.
func TestReadingsAreConvertedOrAbsent(t *testing.T) {
	sampled := make(chan struct{}, 100)
	gpu := &mock.Device{
		GetPcieThroughputFunc: func(counter nvml.PcieUtilCounter) (uint32, nvml.Return) {
			return map[nvml.PcieUtilCounter]uint32{nvml.PCIE_UTIL_RX_BYTES: 55_600_000, nvml.PCIE_UTIL_TX_BYTES: 7}[counter], nvml.SUCCESS
		},
		GetUtilizationRatesFunc: func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{}, nvml.ERROR_NOT_SUPPORTED },
		GetCurrentClocksThrottleReasonsFunc: func() (uint64, nvml.Return) {
			sampled <- struct{}{}
			return nvml.ClocksThrottleReasonGpuIdle | nvml.ClocksThrottleReasonSwPowerCap, nvml.SUCCESS
		},
	}
	library, err := open(&mock.Interface{
		InitFunc:                  func() nvml.Return { return nvml.SUCCESS },
		DeviceGetHandleByUUIDFunc: func(string) (nvml.Device, nvml.Return) { return gpu, nvml.SUCCESS },
		ExtensionsFunc: func() nvml.ExtendedInterface {
			return &mock.ExtendedInterface{LookupSymbolFunc: func(symbol string) error {
				if symbol == "nvmlDeviceGetMemoryInfo_v2" || symbol == "nvmlDeviceGetClockInfo" {
					return errors.New("an old driver")
				}
				return nil
			}}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	recorder := library.Recorder([]string{"a", "b"})
	recorder.During(func() {
		for range 4 {
			<-sampled
		}
		time.Sleep(10 * time.Millisecond)
	})
	one := recorder.Summary("a")
	if one.PCIeRX.Peak != 55.6e9 || one.PCIeTX.Mean != 7000 || one.Utilisation != nil || one.Memory != nil ||
		*one.Throttled != 100 || !slices.Equal(one.ThrottleReasons, []string{"power cap"}) {
		t.Errorf("%+v", one)
	}
	both := results.CombineTelemetry([]*results.Telemetry{one, recorder.Summary("b")})
	if both.PCIeRX.Mean != 111.2e9 || both.PCIeSeries[0].TX != 14000 || both.Memory != nil || recorder.Summary("c") != nil {
		t.Errorf("%+v", both)
	}
}
