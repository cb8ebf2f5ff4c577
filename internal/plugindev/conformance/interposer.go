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

// smallJob keeps the workload quick on any device.
var smallJob = map[string]string{"batch": "64", "centroids": "16"}

func (s *suite) interposerChecks() []check {
	return []check{
		{"handshake", s.handshake},
		{"describe", s.describe},
		{"prepare", s.prepare},
		{"intercepts", s.intercepts},
		{"ranks", s.runWorkload},
		{"memory limit", s.limitMemory},
		{"compute limit", s.limitCompute},
		{"release", s.release},
	}
}

func (s *suite) prepareFor(ctx context.Context, limits interpose.Limits) (*interpose.Setup, error) {
	return interpose.Prepare(ctx, s.client, interpose.Request{Options: s.Params}, limits, s.env(), s.Scratch)
}

func (s *suite) prepare(ctx context.Context) (_ string, err error) {
	if s.setup, err = s.prepareFor(ctx, interpose.Limits{}); err != nil {
		return "", adviseOn(err)
	} else if len(s.setup.Libraries) == 0 {
		return "it preloads no library", nil
	}
	return "it preloads " + strings.Join(s.setup.Libraries, ", "), nil
}

func (s *suite) probe(ctx context.Context, setup *interpose.Setup) (intercepts bool, warnings []string, err error) {
	if len(setup.Libraries) == 0 {
		return false, nil, warnf("with no library, there is nothing to probe")
	}
	return setup.Probe(ctx, s.env(), s.Device.GPUs[0].Memory, s.Scratch)
}

func (s *suite) intercepts(ctx context.Context) (string, error) {
	intercepts, warnings, err := s.probe(ctx, s.setup)
	if err == nil && !intercepts {
		err = errors.New(strings.TrimPrefix(strings.Join(warnings, "; "), s.Plugin.String()+" "))
	}
	return "the CUDA runtime's lookups lead into its library", err
}

func (s *suite) runWorkload(ctx context.Context) (string, error) {
	job, err := s.planAlone(ctx, s.Workload, smallJob)
	if err == nil {
		_, err = s.runJob(ctx, s.Workload, job, s.setup, batches[1])
	}
	return fmt.Sprintf("%s gave right answers under it, with %s on the %s device", s.Workload.Name, units.Count(s.Ranks, "rank"), s.Device.Kind), err
}

// limitMemory is content with a refusal, or with a cap that shows.
func (s *suite) limitMemory(ctx context.Context) (string, error) {
	limit := s.Device.GPUs[0].Memory / 2 >> 20 << 20
	return s.tryLimits(ctx, interpose.Limits{MemoryBytes: limit}, func(setup *interpose.Setup) (string, error) {
		_, warnings, err := s.probe(ctx, setup)
		if err == nil && len(warnings) > 0 {
			err = warnf("%s; refuse a limit that you cannot keep", strings.TrimPrefix(warnings[0], s.Plugin.String()+" "))
		}
		return fmt.Sprintf("a cap of %s shows in cuMemGetInfo", units.FormatSize(limit)), err
	})
}

func (s *suite) limitCompute(ctx context.Context) (string, error) {
	return s.tryLimits(ctx, interpose.Limits{ComputePercent: 50}, func(*interpose.Setup) (string, error) {
		return "it takes one; `gorun sweep --gpu-compute` measures whether it is kept", nil
	})
}

func (s *suite) tryLimits(ctx context.Context, limits interpose.Limits, judge func(*interpose.Setup) (string, error)) (string, error) {
	setup, err := s.prepareFor(ctx, limits)
	if failure.IsUsage(err) {
		return "refused: " + strings.TrimPrefix(err.Error(), s.Plugin.String()+": "), nil
	} else if err != nil {
		return "", err
	}
	detail, err := judge(setup)
	if errRelease := setup.Release(ctx); errRelease != nil {
		return "", errRelease
	}
	return detail, err
}

func (s *suite) release(ctx context.Context) (string, error) {
	if err := s.setup.Release(ctx); err != nil {
		return "", err
	}
	return "it cleaned up and exited", shutDown(s.group)
}
