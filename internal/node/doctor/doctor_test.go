package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gorun/gorun/internal/node/probe"
	"github.com/gorun/gorun/native/cuda"
)

// examine runs one check, by name, on a made-up machine.
func examine(t *testing.T, machine Machine, name string) Finding {
	t.Helper()

	checks := slices.DeleteFunc(Checks(machine), func(check Check) bool { return check.Name != name })

	findings, err := Run(t.Context(), checks)
	if err != nil || len(findings) != 1 {
		t.Fatalf("check %q: findings %+v, error %v", name, findings, err)
	}

	return findings[0]
}

func TestFindings(t *testing.T) {
	h100 := cuda.Device{Name: "NVIDIA H100", Memory: 80 << 30}
	healthy := Machine{Driver: probe.Report{Version: "13.0", Devices: []cuda.Device{h100, h100}}}
	driverless := Machine{Driver: probe.Report{Error: "libcuda.so.1 was not found"}}
	limited := Machine{Env: []string{"CUDA_DEVICE_MEMORY_LIMIT_0=4g"}}

	tests := []struct {
		machine Machine
		check   string
		ok      bool
		detail  string
	}{
		{healthy, "driver", true, "CUDA 13.0"},
		{healthy, "GPUs", true, "NVIDIA H100 (80 GiB), NVIDIA H100 (80 GiB)"},
		{healthy, "clean baseline", true, "no interposer"},
		{driverless, "driver", false, "libcuda.so.1 was not found"},
		{driverless, "GPUs", false, "none"},
		{limited, "clean baseline", false, "CUDA_DEVICE_MEMORY_LIMIT_0=4g"},
	}

	for _, test := range tests {
		finding := examine(t, test.machine, test.check)
		if finding.OK != test.ok || !strings.Contains(finding.Detail, test.detail) {
			t.Errorf("got %+v, want ok=%t and %q", finding, test.ok, test.detail)
		}

		if hasAdvice := finding.Advice != ""; hasAdvice == finding.OK {
			t.Errorf("%+v: advice must come with what is missing, and only with that", finding)
		}
	}
}

func TestEveryCheckHasAdvice(t *testing.T) {
	for _, check := range Checks(Machine{}) {
		if check.Advice == "" {
			t.Errorf("%s has no advice", check.Name)
		}
	}
}

// An interrupted probe looks like a missing driver, and must not be reported as one.
func TestInterruptionGivesNoFindings(t *testing.T) {
	interrupted := errors.New("interrupted")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(interrupted)

	findings, err := Run(ctx, Checks(Machine{}))
	if findings != nil || !errors.Is(err, interrupted) {
		t.Errorf("findings %+v, error %v", findings, err)
	}
}
