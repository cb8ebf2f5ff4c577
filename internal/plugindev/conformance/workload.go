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

// batchSizes go up and down, so that neither a fixed count of steps nor one that grows with each call can pass.
var batchSizes = []int{1, 3, 2}

func (s *suite) workloadChecks() []check {
	return []check{
		{"handshake", s.checkHandshake},
		{"describe", s.checkDescribe},
		{"plan", s.checkPlan},
		{"ranks", s.checkSetup},
		{"step counts", s.checkStepCounts},
		{"verify", s.checkVerify},
		{"teardown", s.checkTeardown},
		{"interposable", s.checkInterposable},
	}
}

func (s *suite) checkPlan(ctx context.Context) (string, error) {
	job, err := s.planJob(ctx, s.client, s.Params)
	if err != nil {
		return "", withJobAdvice(err)
	}

	if len(job.GetCases()) == 0 {
		return "", withJobAdvice(failure.Usagef("it skips every case"))
	}

	s.job = job

	return strings.Join(job.GetCases(), ", "), shutDown(s.group)
}

func (s *suite) checkSetup(ctx context.Context) (string, error) {
	ranks, err := s.startRanks(ctx, s.Plugin, s.job, noInterposer())
	if err != nil {
		return "", err
	}

	s.ranks = ranks

	return fmt.Sprintf("%s set up on the %s device", units.Count(s.Ranks, "rank"), s.Device.Kind), nil
}

func (s *suite) checkStepCounts(ctx context.Context) (string, error) {
	for _, name := range s.job.GetCases() {
		for _, steps := range batchSizes {
			if _, err := s.ranks.run(ctx, name, steps); err != nil {
				return "", err
			}
		}
	}

	return fmt.Sprintf("batches of %v steps came back whole, with plausible times and metrics", batchSizes), nil
}

func (s *suite) checkVerify(ctx context.Context) (string, error) {
	var unchecked []string

	for _, name := range s.job.GetCases() {
		// A workload keeps only the result of its last step, so each case runs again just before it is verified.
		outcome, err := s.ranks.runAndVerify(ctx, name, 1)
		if err != nil {
			return "", err
		}

		if !outcome.Checked {
			unchecked = append(unchecked, name)
		}
	}

	if len(unchecked) > 0 {
		return "", warnf("it does not check the answer of %s, so its results will say that they are not verified",
			strings.Join(unchecked, ", "))
	}

	return "every rank's answer was right", nil
}

func (s *suite) checkTeardown(ctx context.Context) (string, error) {
	return "every rank cleaned up and exited", s.ranks.close(ctx)
}

func (s *suite) checkInterposable(ctx context.Context) (string, error) {
	client, err := host.Open(ctx, s.Interposer, s.hostOptions())
	if err != nil {
		return "", err
	}
	defer client.Close()

	setup, err := interpose.Prepare(ctx, client, interpose.Request{}, interpose.Limits{}, s.Scratch)
	if err != nil {
		return "", err
	}

	runErr := s.runUnder(ctx, setup)
	releaseErr := setup.Release(ctx)

	return s.Interposer.Name + " loaded in every rank, and the steps ran under it", errors.Join(runErr, releaseErr)
}

// runUnder runs one step of each case under an interposer.
func (s *suite) runUnder(ctx context.Context, interposer *interpose.Setup) error {
	if err := interposer.CheckExecutable(s.Plugin.Path); err != nil {
		return err
	}

	_, err := s.runJob(ctx, s.Plugin, s.job, interposer, 1)

	return err
}
