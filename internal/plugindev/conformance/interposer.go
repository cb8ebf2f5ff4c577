package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/units"
)

const (
	mebibyte           = 1 << 20
	testComputePercent = 50
	testSteps          = 3
)

// smallJob holds parameters that keep the trusted workload quick on any device.
var smallJob = map[string]string{"batch": "64", "centroids": "16"}

func (s *suite) interposerChecks() []check {
	return []check{
		{"handshake", s.checkHandshake},
		{"describe", s.checkDescribe},
		{"prepare", s.checkPrepare},
		{"intercepts", s.checkIntercepts},
		{"ranks", s.checkWorkloadRuns},
		{"memory limit", s.checkMemoryLimit},
		{"compute limit", s.checkComputeLimit},
		{"release", s.checkRelease},
	}
}

func (s *suite) prepare(ctx context.Context, limits interpose.Limits) (*interpose.Setup, error) {
	return interpose.Prepare(ctx, s.client, interpose.Request{Options: s.Params}, limits, s.Scratch)
}

// probe loads the interposer's libraries in a process of its own, to see what they do.
func (s *suite) probe(ctx context.Context, setup *interpose.Setup) (intercepts bool, warnings []string, err error) {
	if len(setup.Libraries) == 0 {
		return false, nil, warnf("with no library, there is nothing to probe")
	}

	return setup.Probe(ctx, setup.Apply(s.baseEnv()), s.Device.GPUs[0].Memory, s.Scratch)
}

func (s *suite) checkPrepare(ctx context.Context) (string, error) {
	setup, err := s.prepare(ctx, interpose.Limits{})
	if err != nil {
		return "", withJobAdvice(err)
	}

	s.setup = setup

	if len(setup.Libraries) == 0 {
		return "it preloads no library", nil
	}

	return "it preloads " + strings.Join(setup.Libraries, ", "), nil
}

func (s *suite) checkIntercepts(ctx context.Context) (string, error) {
	intercepts, warnings, err := s.probe(ctx, s.setup)
	if err != nil {
		return "", err
	}

	if !intercepts {
		return "", errors.New(s.withoutPluginName(strings.Join(warnings, "; ")))
	}

	return "the CUDA runtime's lookups lead into its library", nil
}

func (s *suite) checkWorkloadRuns(ctx context.Context) (string, error) {
	job, err := s.openAndPlan(ctx, s.Workload, smallJob)
	if err != nil {
		return "", err
	}

	if _, err := s.runJob(ctx, s.Workload, job, s.setup, testSteps); err != nil {
		return "", err
	}

	return fmt.Sprintf("%s gave right answers under it, with %s on the %s device",
		s.Workload.Name, units.Count(s.Ranks, "rank"), s.Device.Kind), nil
}

// checkMemoryLimit passes if the interposer refuses a limit of half the device, or reports it to programs.
func (s *suite) checkMemoryLimit(ctx context.Context) (string, error) {
	limit := s.Device.GPUs[0].Memory / 2
	limit -= limit % mebibyte
	capped := interpose.Limits{Memory: interpose.Memory{MemoryBytes: limit}}

	return s.checkLimits(ctx, capped, func(setup *interpose.Setup) (string, error) {
		_, warnings, err := s.probe(ctx, setup)
		if err != nil {
			return "", err
		}

		if len(warnings) > 0 {
			return "", warnf("%s; refuse a limit that you cannot enforce", s.withoutPluginName(warnings[0]))
		}

		return fmt.Sprintf("a cap of %s shows in cuMemGetInfo", units.FormatSize(limit)), nil
	})
}

// checkComputeLimit passes if the interposer refuses or accepts a limit. Only a measurement can say more.
func (s *suite) checkComputeLimit(ctx context.Context) (string, error) {
	limits := interpose.Limits{ComputePercent: testComputePercent}

	return s.checkLimits(ctx, limits, func(*interpose.Setup) (string, error) {
		return "it takes one; `gorun sweep --gpu-compute` measures whether it is enforced", nil
	})
}

// checkLimits prepares a job with the limits. A refusal passes; otherwise, inspect decides.
func (s *suite) checkLimits(
	ctx context.Context, limits interpose.Limits, inspect func(*interpose.Setup) (string, error),
) (string, error) {
	setup, err := s.prepare(ctx, limits)
	if failure.IsUsage(err) {
		return "refused: " + s.withoutPluginName(err.Error()), nil
	}

	if err != nil {
		return "", err
	}

	detail, inspectErr := inspect(setup)

	if err := setup.Release(ctx); err != nil {
		return "", err
	}

	return detail, inspectErr
}

func (s *suite) checkRelease(ctx context.Context) (string, error) {
	if err := s.setup.Release(ctx); err != nil {
		return "", err
	}

	return "it cleaned up and exited", shutDown(s.group)
}
