// Package harness measures a workload whose ranks are running: warm-up, batches of steps, the
// agreement on when to stop, and the statistics that rank 0 gathers.
//
// Each rank has a driver, which makes that rank's calls and meets the other drivers through the
// rendezvous. Every decision follows from values that all drivers have exchanged, so all ranks run
// the same steps, wherever they are. No call is made inside a timed step.
package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/telemetry"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
)

// Rank is one local rank.
type Rank struct {
	Setup    *pluginpb.SetupRequest
	Workload pluginpb.WorkloadClient
	GPU      string        // its device's UUID; empty on the CPU
	CPU      *int32        // where its stepping thread stays while it is measured; nil for anywhere
	Delay    time.Duration // planted at the start of each step
}

// Config is what a session needs.
type Config struct {
	Ranks []Rank
	// Cause gives the reason behind a call's error, such as the death of a rank.
	Cause func(error) error
	// Ending is closed if a rank dies.
	Ending <-chan struct{}
	NVML   *telemetry.NVML // may be nil
	// Stall is the longest that any one call may take, beyond what its steps are expected to.
	Stall time.Duration
	// Grace is how long the calls under way may go on after an interrupt, so that the GPU is left idle.
	Grace time.Duration
}

// Session is a job's ranks on this node, set up and ready to be measured.
type Session struct {
	config  Config
	drivers []*driver
	broken  bool // a call failed or was cut short, so the ranks may be anywhere
}

type driver struct {
	Rank
	index int
	rank  int
	store *rendezvous.Client
	work  map[string]*results.Efficiency // by case, with only its FLOPs
}

// Open has every rank set up.
func Open(ctx context.Context, config Config) (*Session, error) {
	s := &Session{config: config}
	for i, rank := range config.Ranks {
		s.drivers = append(s.drivers, &driver{Rank: rank, index: i, rank: int(rank.Setup.GetRank())})
	}
	err := s.each(ctx, "set-up", 0, func(ctx context.Context, d *driver) (err error) {
		d.store, err = rendezvous.Dial(ctx, rendezvous.Member{
			Address: d.Setup.GetStoreAddress(), Secret: d.Setup.GetStoreSecret(), Scope: d.Setup.GetStoreScope() + "-harness",
			Rank: d.rank, Size: int(d.Setup.GetJob().GetWorldSize()),
		})
		if err != nil {
			return err
		}
		response, err := d.Workload.Setup(ctx, d.Setup)
		if err == nil {
			d.work, err = readWork(response)
		}
		return err
	})
	if err != nil {
		_ = s.Close(ctx) // the first error is the one to report
		return nil, err
	}
	return s, nil
}

// Close has every rank tear down, even if ctx is cancelled. After a failure it tries only briefly.
func (s *Session) Close(ctx context.Context) error {
	teardown := func(ctx context.Context, d *driver) error {
		if d.store != nil {
			d.store.Close()
		}
		_, err := d.Workload.Teardown(ctx, &pluginpb.TeardownRequest{})
		return err
	}
	if ctx = context.WithoutCancel(ctx); !s.broken {
		return s.each(ctx, "teardown", 0, teardown)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var drivers sync.WaitGroup
	for _, d := range s.drivers {
		drivers.Go(func() { _ = teardown(ctx, d) })
	}
	drivers.Wait()
	return errors.New("the ranks were not torn down")
}

// each runs f for every driver at once, and returns the first failure, explained.
func (s *Session) each(ctx context.Context, what string, expected time.Duration, f func(context.Context, *driver) error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	limit := s.config.Stall + 4*expected
	calls, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(s.config.Grace, cancel) })()

	type ended struct {
		rank int
		err  error
	}
	endings := make(chan ended, len(s.drivers))
	var drivers sync.WaitGroup
	defer drivers.Wait()
	var silent []int
	for _, d := range s.drivers {
		silent = append(silent, d.rank)
		drivers.Go(func() { endings <- ended{d.rank, f(calls, d)} })
	}
	for len(silent) > 0 {
		var e ended
		select {
		case e = <-endings:
		case <-s.config.Ending:
			e = ended{silent[0], status.Error(codes.Unavailable, "the job is ending")}
		}
		if e.err == nil {
			silent = slices.DeleteFunc(silent, func(rank int) bool { return rank == e.rank })
			continue
		}
		s.broken = true
		cancel()
		_, namesRanks := errors.AsType[*rendezvous.TimeoutError](e.err)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case namesRanks:
			return failure.Errorf(failure.Stall, "%s stalled: %w", what, e.err)
		case status.Code(e.err) == codes.DeadlineExceeded:
			return failure.Errorf(failure.Stall, "%s stalled: no answer within %s from %s on %s (%s); raise --stall-timeout if it only needs longer",
				what, limit.Round(time.Millisecond), rendezvous.NameRanks(silent), launcher.Hostname(), host.Message(e.err))
		}
		return s.config.Cause(fmt.Errorf("%s failed on rank %d on %s: %w", what, e.rank, launcher.Hostname(), e.err))
	}
	return nil
}
