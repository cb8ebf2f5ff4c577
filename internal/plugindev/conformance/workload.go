package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/units"
)

// batches have different sizes, so that neither a fixed count nor one that grows over calls can pass.
var batches = []int{1, 3, 2}

func (s *suite) workloadChecks() []check {
	return []check{
		{"handshake", s.handshake},
		{"describe", s.describe},
		{"plan", s.plan},
		{"ranks", s.setUp},
		{"step counts", s.countSteps},
		{"verify", s.verify},
		{"teardown", s.tearDown},
		{"interposable", s.interpose},
	}
}

// adviseOn adds to a refusal how the suite can be given a job that the plugin takes.
func adviseOn(err error) error {
	if failure.IsUsage(err) {
		return fmt.Errorf("%w; --param, --nproc and --device set the job that is tried", err)
	}
	return err
}

func (s *suite) plan(ctx context.Context) (_ string, err error) {
	if s.job, err = s.planJob(ctx, s.client, s.Params); err != nil {
		return "", adviseOn(err)
	} else if len(s.job.GetCases()) == 0 {
		return "", adviseOn(failure.Usagef("it skips every case"))
	}
	return strings.Join(s.job.GetCases(), ", "), shutDown(s.group)
}

func (s *suite) setUp(ctx context.Context) (_ string, err error) {
	s.ranks, err = s.startRanks(ctx, s.Plugin, s.job, &interpose.Setup{})
	return fmt.Sprintf("%s set up on the %s device", units.Count(s.Ranks, "rank"), s.Device.Kind), err
}

func (s *suite) countSteps(ctx context.Context) (string, error) {
	for _, name := range s.job.GetCases() {
		for _, steps := range batches {
			if _, err := s.ranks.run(ctx, name, steps); err != nil {
				return "", err
			}
		}
	}
	return fmt.Sprintf("batches of %v steps came back whole, with times and metrics that can be true", batches), nil
}

func (s *suite) verify(ctx context.Context) (string, error) {
	var unchecked []string
	for _, name := range s.job.GetCases() {
		if _, err := s.ranks.run(ctx, name, 1); err != nil { // a workload keeps only its last step's answer
			return "", err
		}
		if checked, err := s.ranks.verify(ctx, name); err != nil {
			return "", err
		} else if !checked {
			unchecked = append(unchecked, name)
		}
	}
	if len(unchecked) > 0 {
		return "", warnf("it does not check the answer of %s, so its results will say that they are not verified", strings.Join(unchecked, ", "))
	}
	return "every rank's answer was right", nil
}

func (s *suite) tearDown(ctx context.Context) (string, error) {
	return "every rank cleaned up and exited", s.ranks.close(ctx)
}

func (s *suite) interpose(ctx context.Context) (string, error) {
	client, err := host.Open(ctx, s.Interposer, s.options())
	if err != nil {
		return "", err
	}
	defer client.Close()
	setup, err := interpose.Prepare(ctx, client, interpose.Request{}, interpose.Limits{}, s.env(), s.Scratch)
	if err != nil {
		return "", err
	}
	if err = setup.CheckExecutable(s.Plugin.Path); err == nil {
		_, err = s.runJob(ctx, s.Plugin, s.job, setup, 1)
	}
	return s.Interposer.Name + " loaded in every rank, and the steps ran under it", errors.Join(err, setup.Release(ctx))
}
