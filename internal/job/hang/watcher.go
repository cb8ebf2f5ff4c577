// Package hang notices that a whole job has gone silent, and gathers its ranks' stacks from every node.
//
// Each node of an attempt has a [Watcher], which the job's monitor drives. The watchers share how long each has been
// silent, and ask one another for snapshots, through the job's store (nodes.go). Each also answers `gorun stacks` on a
// socket in gorun's private directory (control.go). Package stacks takes the snapshots, and explains them.
package hang

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/gorun/gorun/internal/job/stacks"
	"github.com/gorun/gorun/rendezvous"
)

const (
	checksPerLimit = 10
	// maxCheckInterval bounds how long after its limit a hang is noticed.
	maxCheckInterval = 30 * time.Second
)

// CheckInterval returns how often [Watcher.Observe] is to be called.
func CheckInterval(limit time.Duration) time.Duration {
	return min(max(limit/checksPerLimit, time.Millisecond), maxCheckInterval)
}

// Config describes one node's part in an attempt.
type Config struct {
	// Limit is the silence, on every node at once, that [Watcher.Observe] reports.
	Limit time.Duration

	Job       Job
	Node      int
	NodeSizes []int
	Store     rendezvous.Member // unused on one node
	// Dir is gorun's private directory.
	Dir string

	Collector *stacks.Collector
	// Targets returns this node's ranks as they are now.
	Targets func() []stacks.Target
}

// Watcher watches one attempt on one node.
type Watcher struct {
	config Config
	nodes  *otherNodes // nil in a job of one node

	cancel     context.CancelFunc
	background sync.WaitGroup

	lastActivity uint64
	silence      time.Duration
}

// Start begins to answer the other nodes and `gorun stacks`. The caller must close the watcher.
func Start(ctx context.Context, config Config) *Watcher {
	w := &Watcher{config: config}
	ctx, w.cancel = context.WithCancel(ctx)

	if len(config.NodeSizes) > 1 {
		w.nodes = newOtherNodes(config)
		w.background.Go(func() { w.nodes.answer(ctx, w.snapshot) })
	}

	w.background.Go(func() { w.serveControl(ctx) })

	return w
}

// Close stops the watcher. succeeded says that this node's ranks have all exited well, while others may still run.
func (w *Watcher) Close(ctx context.Context, succeeded bool) {
	w.cancel()
	w.background.Wait()

	if w.nodes != nil {
		w.nodes.close(ctx, succeeded)
	}
}

// Observe takes a number that changes whenever this node's ranks do something. It reports whether the whole job has
// been silent for the limit. Only one node finds that: the first whose ranks are still running.
func (w *Watcher) Observe(ctx context.Context, activity uint64) bool {
	w.silence += CheckInterval(w.config.Limit)

	if activity != w.lastActivity {
		w.lastActivity = activity
		w.silence = 0
	}

	if w.nodes == nil {
		return w.silence >= w.config.Limit
	}

	w.nodes.publish(ctx, nodeStatus{Silence: w.silence})

	return w.silence >= w.config.Limit && w.nodes.areSilent(ctx, w.config.Limit)
}

// Reset starts to count the silence anew.
func (w *Watcher) Reset() { w.silence = 0 }

// Report says where the job's ranks are, and leaves them as they were.
func (w *Watcher) Report(ctx context.Context) stacks.Report {
	return stacks.NewReport(w.gather(ctx, everyRank))
}

// AddStopped completes the report on a job that is about to be ended, with the stacks of its stopped ranks.
func (w *Watcher) AddStopped(ctx context.Context, report stacks.Report) stacks.Report {
	lacksStack := func(rank stacks.Rank) bool { return rank.State == stacks.Stopped && len(rank.Threads) == 0 }
	if !slices.ContainsFunc(report.Ranks, lacksStack) {
		return report
	}

	threadsOf := map[int][]stacks.Thread{}
	for _, rank := range w.gather(ctx, stoppedRanks) {
		threadsOf[rank.Rank] = rank.Threads
	}

	ranks := slices.Clone(report.Ranks)

	for i, rank := range ranks {
		if lacksStack(rank) {
			ranks[i].Threads = threadsOf[rank.Rank]
		}
	}

	return stacks.NewReport(ranks)
}

// query says which snapshots are wanted.
type query string

const (
	everyRank    query = "every rank"
	stoppedRanks query = "stopped ranks"
)

func (w *Watcher) gather(ctx context.Context, wanted query) []stacks.Rank {
	if w.nodes == nil {
		return w.snapshot(ctx, wanted)
	}

	return w.nodes.ask(ctx, wanted, w.snapshot)
}

// snapshot looks at this node's ranks.
func (w *Watcher) snapshot(ctx context.Context, wanted query) []stacks.Rank {
	if wanted == stoppedRanks {
		return w.config.Collector.CollectStopped(ctx, w.config.Targets())
	}

	return w.config.Collector.Collect(ctx, w.config.Targets())
}
