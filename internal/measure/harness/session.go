// Package harness measures a workload whose ranks are already running.
//
// [Open] has the ranks set up. For each case, [Session.Begin] warms it up, [Measurement.Batch] or
// [Measurement.Complete] times its steps, and [Measurement.Finish] verifies the answer and gathers every rank's
// figures on rank 0's node. [Session.Close] tears the ranks down.
//
// Each local rank has a controller, which makes the gRPC calls to that rank and talks to the other controllers, on
// this node and on others, through the rendezvous store. Every decision follows from values that all controllers have
// exchanged, so all ranks run the same steps. The ranks time their own steps: no gRPC call is made inside one.
package harness

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/internal/node/telemetry"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
)

// teardownAfterFailure is how long ranks get to tear down once a call has failed, since some may be stuck.
const teardownAfterFailure = time.Second

// Rank is one running rank on this node.
type Rank struct {
	Setup    *pluginpb.SetupRequest
	Workload pluginpb.WorkloadClient
	GPU      string        // its device's UUID; empty on the CPU driver
	CPU      *int32        // the CPU that its stepping thread is pinned to while measured; nil for any
	Alone    bool          // the job's other ranks do not exist, as in a prediction
	Delay    time.Duration // added at the start of each step, to simulate a straggler
}

// Config is what a session needs.
type Config struct {
	Ranks []Rank
	// Cause replaces a call's error with the reason behind it, such as the death of a rank.
	Cause func(error) error
	// Ending is closed if a rank dies.
	Ending <-chan struct{}
	NVML   *telemetry.NVML // may be nil
	// Stall is how much longer than expected any one call may take.
	Stall time.Duration
	// Grace is how long calls in progress may continue after an interrupt, so that the GPU is left idle.
	Grace time.Duration
}

// Session is a job's ranks on this node, set up and ready to be measured.
type Session struct {
	config      Config
	controllers []*controller // by local rank
	failed      bool          // a call failed or was interrupted, so the ranks' state is unknown
}

// controller drives one local rank.
type controller struct {
	Rank
	localRank int
	rank      int
	store     *rendezvous.Client
	work      map[string]*results.Efficiency // the FLOPs that the rank declared for each case
}

// Open has every rank set up.
func Open(ctx context.Context, config Config) (*Session, error) {
	s := &Session{config: config}
	for localRank, rank := range config.Ranks {
		s.controllers = append(s.controllers, &controller{
			Rank:      rank,
			localRank: localRank,
			rank:      int(rank.Setup.GetRank()),
		})
	}

	if err := s.callRanks(ctx, "set-up", 0, setUp); err != nil {
		_ = s.Close(ctx) // the first error is the one to report
		return nil, err
	}
	return s, nil
}

// Close has every rank tear down, even if ctx is cancelled. After a failure it waits only briefly, and returns an
// error so that the caller kills the ranks.
func (s *Session) Close(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	if !s.failed {
		return s.callRanks(ctx, "teardown", 0, tearDown)
	}

	ctx, cancel := context.WithTimeout(ctx, teardownAfterFailure)
	defer cancel()

	var calls sync.WaitGroup
	for _, c := range s.controllers {
		calls.Go(func() { _ = tearDown(ctx, c) })
	}
	calls.Wait()
	return errors.New("the ranks were not torn down")
}

func (s *Session) worldSize() int {
	return s.config.Ranks[0].measuredRanks()
}

// measuredRanks counts the ranks that the harness drives, on all nodes.
func (r Rank) measuredRanks() int {
	if r.Alone {
		return 1
	}
	return int(r.Setup.GetJob().GetWorldSize())
}

func setUp(ctx context.Context, c *controller) (err error) {
	c.store, err = rendezvous.Dial(ctx, rendezvous.Member{
		Address: c.Setup.GetStoreAddress(),
		Secret:  c.Setup.GetStoreSecret(),
		Scope:   c.Setup.GetStoreScope() + "-harness",
		Rank:    c.rank,
		Size:    c.measuredRanks(),
	})
	if err != nil {
		return err
	}

	response, err := c.Workload.Setup(ctx, c.Setup)
	if err != nil {
		return err
	}

	c.work, err = declaredWork(response)
	return err
}

func tearDown(ctx context.Context, c *controller) error {
	if c.store != nil {
		c.store.Close()
	}
	_, err := c.Workload.Teardown(ctx, &pluginpb.TeardownRequest{})
	return err
}
