package job

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/hang"
	"github.com/gorun/gorun/internal/job/pyhook"
	"github.com/gorun/gorun/internal/job/stacks"
	"github.com/gorun/gorun/internal/tenants"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// silenceBeforeHint is how long a program without --hang-timeout is silent before gorun mentions `gorun stacks`.
const silenceBeforeHint = 10 * time.Minute

// slowShutdown is how long the ranks of a hung job take to end before the user is told what gorun is waiting for.
const slowShutdown = 2 * time.Second

// PyTorch's flight recorder keeps this many collectives. Older releases keep none unless they are told to.
const (
	flightRecorderVariable    = "TORCH_FR_BUFFER_SIZE"
	oldFlightRecorderVariable = "TORCH_NCCL_TRACE_BUFFER_SIZE"
	flightRecorderEntries     = "2000"
)

func (r Request) silenceLimit() time.Duration { return cmp.Or(r.Hang, silenceBeforeHint) }

// withStackAgents has Python and the Go SDK start the thread that reports a process's stacks.
func withStackAgents(_ context.Context, in planInput) (contribution, error) {
	if in.request.Hang == 0 {
		return contribution{}, nil
	}

	dir, err := in.node.Scratch.Subdir()
	if err != nil {
		return contribution{}, err
	}

	socket := filepath.Join(dir, "agents")
	added := contribution{env: []string{pyhook.StacksVariable + "=" + socket}}

	_, isSet := launcher.LookupEnv(in.env, flightRecorderVariable)
	_, isOldSet := launcher.LookupEnv(in.env, oldFlightRecorderVariable)

	if !isSet && !isOldSet {
		added.env = append(added.env, flightRecorderVariable+"="+flightRecorderEntries)
	}

	if in.dryRun {
		return added, nil
	}

	added.agents, err = stacks.ListenForAgents(socket)
	if err != nil {
		return contribution{}, err
	}

	added.cleanup = added.agents.Close

	return added, nil
}

// startHangWatcher returns nil for a job that is not watched.
func (m *monitor) startHangWatcher(ctx context.Context) *hang.Watcher {
	if !m.request.isWatched {
		return nil
	}

	placement := m.request.Placement
	name, _ := launcher.LookupEnv(m.plan.Env, NameVariable)

	return hang.Start(ctx, hang.Config{
		Limit: m.request.silenceLimit(),
		Job: hang.Job{
			Name:  cmp.Or(name, m.request.defaultName),
			PID:   os.Getpid(),
			Ranks: m.plan.world.Size,
			ID:    placement.Round.RunID,
		},
		Node:      m.plan.world.Node,
		NodeSizes: placement.Round.NodeSizes,
		Store:     placement.Store,
		Dir:       m.node.Scratch.Path,
		Collector: &stacks.Collector{Agents: m.plan.agents, SwappedOffGPU: m.swappedOffGPU},
		Targets:   m.targets,
	})
}

func (m *monitor) swappedOffGPU() []int {
	if dir, _ := launcher.LookupEnv(m.plan.Env, tenants.DirVariable); dir != "" {
		return tenants.SwappedOut([]string{dir})
	}

	return tenants.SwappedOut(tenants.NodeDirs())
}

// targets may be called from any goroutine.
func (m *monitor) targets() []stacks.Target {
	targets := make([]stacks.Target, len(m.ranks.Processes))

	for local, process := range m.ranks.Processes {
		targets[local].Rank = m.plan.Specs[local].Rank

		select {
		case <-process.Exited():
			continue
		default:
		}

		targets[local].PID = process.PID()

		if m.calls != nil {
			targets[local].Workload = m.calls.ranks[local].progress()
		}
	}

	return targets
}

// checkForHang takes the launcher's measure of the ranks' output.
func (m *monitor) checkForHang(ctx context.Context, watcher *hang.Watcher, activity uint64) {
	if m.calls != nil {
		activity += m.calls.finished.Load()
	}

	if watcher != nil && m.node.signals.hasSuspended.Load() {
		watcher.Reset()
	}

	switch {
	case watcher == nil || ctx.Err() != nil || !watcher.Observe(ctx, activity):
	case m.request.Hang != 0:
		m.explainHang(ctx, watcher)
	case !m.node.hintedAtSilence:
		m.node.hintedAtSilence = true
		m.node.Say(fmt.Sprintf("no rank has written anything for %.0f minutes. If the job hangs, "+
			"`gorun stacks %d` on %s shows where its ranks are, and --hang-timeout would end it",
			silenceBeforeHint.Minutes(), os.Getpid(), launcher.Hostname()))
	}
}

// explainHang ends the attempt with a report, which is its error on every node.
func (m *monitor) explainHang(ctx context.Context, watcher *hang.Watcher) {
	report := watcher.Report(ctx)

	// The ranks may have ended by themselves meanwhile.
	select {
	case <-m.ranks.Ending():
		return
	case <-ctx.Done():
		return
	default:
	}

	if ranks := report.RanksAtPrompt(); len(ranks) > 0 {
		m.node.Log.Debug("not a hang: a debugger waits for the user", "in", rendezvous.NameRanks(ranks))
		watcher.Reset()

		return
	}

	report = watcher.AddStopped(ctx, report)

	symptom := "no rank wrote anything"
	if !m.isProgram() {
		symptom = "no rank made progress"
	}

	culprit := report.Groups[0]
	cause := fmt.Errorf("the job hung: %s for the --hang-timeout of %s%s\n%s",
		symptom, m.request.Hang, m.saveReport(report), report.Summary())

	hung := failure.New(failure.Stall, cause).At(culprit.Ranks[0], culprit.Example().Host)
	m.hung.Store(hung)

	// The other nodes hear first, or the death of these ranks might fail theirs and be taken for the cause.
	m.tellOtherNodes(hung)

	if m.isProgram() {
		m.stop(hung, syscall.SIGTERM)
	} else {
		m.stop(hung, syscall.SIGKILL)
	}

	// The report is printed last, below whatever the ranks say as they die. One that ignores SIGTERM delays it.
	select {
	case <-m.ranks.Done():
	case <-ctx.Done():
	case <-time.After(slowShutdown):
		m.node.Say(fmt.Sprintf("the job hung, and a report follows once its ranks have ended, within %s: %q",
			m.plan.Grace, culprit.Summary))
	}
}

// saveReport puts the full report beside the attempt's logs, if it has any, and returns a remark that says so.
func (m *monitor) saveReport(report stacks.Report) string {
	log := m.plan.Specs[0].Stdout.File
	if log == "" {
		return ""
	}

	attemptDir := filepath.Dir(filepath.Dir(log))
	path := filepath.Join(attemptDir, "stacks.txt")

	if err := os.WriteFile(path, []byte(report.Full()+"\n"), 0o666); err != nil {
		m.node.Log.Warn("cannot save the stacks", "error", err)

		return ""
	}

	return "; the full stacks are in " + path
}
