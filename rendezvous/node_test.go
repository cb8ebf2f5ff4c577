package rendezvous

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorun/gorun/failure"
)

const (
	testLastCall    = time.Second
	testJoinTimeout = 10 * time.Minute
	testGrace       = 30 * time.Second
	// settleTime is long enough for a silent node to be lost, and for the next attempt to start.
	settleTime = 15 * time.Second
)

var terminated = Ending{Status: 143, Final: true, Signal: int(syscall.SIGTERM), Message: "stopped by SIGTERM"}

// testJob is a job on a simulated network.
type testJob struct {
	t       *testing.T
	network *network
	terms   Terms
	nodes   []*testNode // all that were ever started; the first is node 0
}

// startJob starts a job on this many nodes, and lets it settle.
func startJob(t *testing.T, terms Terms, nodes int) *testJob {
	job := &testJob{t: t, network: newNetwork(t), terms: terms}

	for range nodes {
		job.addNode()
	}

	time.Sleep(settleTime)

	return job
}

// testNode drives a [Node] as gorun does. Its ranks run until they are told to end.
type testNode struct {
	*Node
	cable     *cable
	interrupt context.CancelCauseFunc // with an *Ending
	ranksEnd  chan *Ending            // nil is success
	done      chan struct{}

	mu       sync.Mutex
	stopTime time.Duration // how long its ranks take to stop
	round    *Round        // nil between attempts
	result   error
}

func (j *testJob) addNode() *testNode { return j.addNodeWith(func(*Application) {}) }

func (j *testJob) addNodeWith(customise func(*Application)) *testNode {
	application := Application{
		Terms:       j.terms,
		Host:        fmt.Sprint("host", len(j.nodes)),
		Ranks:       1,
		NodeRank:    -1,
		Hosting:     len(j.nodes) == 0,
		JoinTimeout: testJoinTimeout,
		LastCall:    testLastCall,
		Grace:       testGrace,
	}
	customise(&application)

	cable := j.network.newCable()

	// The console of every node is blocked, which must not matter.
	node, err := cable.dial(j.t, Member{Size: 1}).Join(application, func(string) { <-j.t.Context().Done() })
	if err != nil {
		j.t.Fatal(err)
	}

	ctx, interrupt := context.WithCancelCause(j.t.Context())
	n := &testNode{
		Node:      node,
		cable:     cable,
		interrupt: interrupt,
		ranksEnd:  make(chan *Ending),
		done:      make(chan struct{}),
	}
	j.nodes = append(j.nodes, n)

	go n.run(ctx)

	j.t.Cleanup(func() { <-n.done })
	synctest.Wait()

	return n
}

func (n *testNode) run(ctx context.Context) {
	defer close(n.done)
	defer n.Close()

	var ending *Ending

	for {
		round, err := n.Next(ctx, 1, ending)
		if round != nil {
			ending = n.runAttempt(ctx, round)
			continue
		}

		if own, isInterrupted := errors.AsType[*Ending](context.Cause(ctx)); isInterrupted {
			last, cancel := context.WithTimeoutCause(context.Background(), testGrace, own)
			_, err = n.Next(last, 0, own)

			cancel()
		}

		n.result = err

		return
	}
}

func (n *testNode) runAttempt(ctx context.Context, round *Round) *Ending {
	n.setRound(round)
	defer n.setRound(nil)

	select {
	case ending := <-n.ranksEnd:
		return ending
	case <-n.Stops():
	case <-ctx.Done():
		if own, isInterrupted := errors.AsType[*Ending](context.Cause(ctx)); isInterrupted {
			n.Fail(*own)
		}
	}

	n.mu.Lock()
	stopTime := n.stopTime
	n.mu.Unlock()

	time.Sleep(stopTime)

	return nil
}

func (n *testNode) setRound(round *Round) {
	n.mu.Lock()
	defer n.mu.Unlock()

	n.round = round
}

func (n *testNode) currentRound() *Round {
	n.mu.Lock()
	defer n.mu.Unlock()

	return n.round
}

func (n *testNode) setStopTime(stopTime time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()

	n.stopTime = stopTime
}

func (n *testNode) hasExited() bool {
	select {
	case <-n.done:
		return true
	default:
		return false
	}
}

// kill ends the node without a word, as SIGKILL does.
func (n *testNode) kill() {
	n.Close()
	n.interrupt(nil)
}

// wantRunning lets the job settle, and checks that exactly these nodes run one attempt together.
func (j *testJob) wantRunning(restarts int, nodes ...*testNode) {
	j.t.Helper()
	time.Sleep(settleTime)

	hostRound := j.nodes[0].currentRound()
	if hostRound == nil || hostRound.Restarts != restarts || len(hostRound.NodeSizes) != len(nodes) {
		j.t.Fatalf("node 0 is in the round %+v, want %d nodes and %d restarts", hostRound, len(nodes), restarts)
	}

	taken := map[int]bool{}

	for _, n := range nodes {
		round := n.currentRound()
		if round == nil || round.Attempt != hostRound.Attempt || taken[round.Node] {
			j.t.Fatalf("%s is in the round %+v, and node 0 in %+v", n.application.Host, round, hostRound)
		}

		taken[round.Node] = true
	}
}

// wantExit checks that the node exits within the time, with this status and a message that has the text.
func (j *testJob) wantExit(n *testNode, within time.Duration, status int, text string) {
	j.t.Helper()

	select {
	case <-n.done:
	case <-time.After(within):
		j.t.Fatalf("%s is still running after %s", n.application.Host, within)
	}

	if got := failure.Status(n.result); got != status {
		j.t.Errorf("%s exited with status %d (%v), want %d", n.application.Host, got, n.result, status)
	}

	if status != 0 {
		wantError(j.t, n.result, text)
	}
}

var elastic = Terms{MinNodes: 1, MaxNodes: 3, MaxRestarts: 5}

func TestADroppedNodeRejoins(t *testing.T) {
	outages := map[string]func(*cable){
		"its connection is reset": (*cable).reset,
		"it is silent for a while": func(c *cable) {
			c.unplug()
			time.Sleep(20 * time.Second)
			c.plug()
		},
	}

	for name, outage := range outages {
		for _, terms := range []Terms{elastic, {MinNodes: 2, MaxNodes: 2, MaxRestarts: 1}} {
			t.Run(name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					job := startJob(t, terms, 2)
					outage(job.nodes[1].cable)
					job.wantRunning(1, job.nodes...)
				})
			})
		}
	}
}

func TestAReplacementWaitsForASilentNodesPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 3)
		silent := job.nodes[1]

		silent.cable.unplug()
		replacement := job.addNode()
		job.wantRunning(1, job.nodes[0], job.nodes[2], replacement)

		silent.cable.plug()
		job.wantExit(silent, settleTime, failure.StatusUsage, "the job has all of its 3 nodes")
		job.wantRunning(1, job.nodes[0], job.nodes[2], replacement)
	})
}

func TestAReplacementWaitsForItsNodeRank(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, Terms{MinNodes: 2, MaxNodes: 2, MaxRestarts: 1}, 0)
		addRank := func(rank int) *testNode { return job.addNodeWith(func(a *Application) { a.NodeRank = rank }) }

		host, first := addRank(0), addRank(1)
		job.wantExit(addRank(1), settleTime, failure.StatusUsage, "host1 is node 1 already")
		job.wantRunning(0, host, first)

		first.cable.unplug()
		job.wantRunning(1, host, addRank(1))
	})
}

func TestAReplacementWaitsForALeavingNodesPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 3)
		leaving := job.nodes[2]

		leaving.setStopTime(10 * time.Second)
		leaving.interrupt(&terminated)

		job.wantRunning(1, job.nodes[0], job.nodes[1], job.addNode())
		job.wantExit(leaving, settleTime, terminated.Status, terminated.Message)
	})
}

func TestANodesOwnTroubleEndsOnlyAJobOfAFixedSize(t *testing.T) {
	trouble := &Ending{Status: failure.StatusFailed, Final: true, NodeOnly: true, Message: "the disk is full"}

	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 2)
		job.nodes[1].ranksEnd <- trouble

		job.wantExit(job.nodes[1], settleTime, trouble.Status, trouble.Message)
		job.wantRunning(1, job.nodes[0])
	})

	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, Terms{MinNodes: 2, MaxNodes: 2, MaxRestarts: 5}, 2)
		job.nodes[1].ranksEnd <- trouble

		job.wantExit(job.nodes[0], settleTime, trouble.Status, trouble.Message)
	})
}

func TestANodeThatCannotStopItsRanksIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 2)
		stuck := job.nodes[1]

		stuck.setStopTime(time.Hour)
		newcomer := job.addNode()
		time.Sleep(testGrace + testJoinTimeout)

		job.wantRunning(0, job.nodes[0], newcomer)
		job.wantExit(stuck, time.Hour, failure.StatusTimeout, "was removed from the job")
	})
}

func TestNodesThatComeAndGoCannotPutOffTheStartForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 0)
		host := job.addNodeWith(func(a *Application) { a.JoinTimeout = 5 * time.Second })

		for range 20 {
			flapping := job.addNode()
			time.Sleep(testLastCall / 2)
			flapping.kill()
			synctest.Wait()

			if host.currentRound() != nil {
				return
			}
		}

		t.Error("the job never started")
	})
}

func TestLosingNodeZeroEndsTheJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 2)
		job.network.server.Close()
		job.wantExit(job.nodes[1], time.Second, failure.StatusFailed, "lost node 0")
	})

	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 2)
		cutOff := job.nodes[1]

		cutOff.cable.unplug()
		time.Sleep(settleTime)

		if round := cutOff.currentRound(); round != nil {
			t.Errorf("a node that is cut off still runs %+v", round)
		}

		job.wantExit(cutOff, rejoinTimeout, failure.StatusFailed, "lost node 0")
	})
}

func TestASignalEndsANodeThatIsTryingToRejoin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 2)
		job.nodes[1].cable.unplug()
		time.Sleep(settleTime)

		job.nodes[1].interrupt(&terminated)
		job.wantExit(job.nodes[1], time.Second, terminated.Status, terminated.Message)
	})
}

func TestASignalDuringARestartGivesTheJobItsStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 3)
		job.nodes[1].setStopTime(10 * time.Second)
		job.nodes[2].kill()
		time.Sleep(time.Second)

		job.nodes[0].interrupt(&terminated)
		job.wantExit(job.nodes[0], settleTime, terminated.Status, terminated.Message)
		job.wantExit(job.nodes[1], settleTime, terminated.Status, terminated.Message)
	})
}

func TestTheKeysOfEarlierAttemptsAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, elastic, 1)
		ofAttempt := job.network.dialRanks(t, job.nodes[0].currentRound().Scope()+"trial", 1)[0]
		ofJob := job.network.dialRanks(t, "job", 1)[0]

		if err := errors.Join(ofAttempt.Set(t.Context(), "k", nil), ofJob.Set(t.Context(), "k", nil)); err != nil {
			t.Fatal(err)
		}

		job.wantRunning(0, job.nodes[0], job.addNode())

		wantError(t, ofAttempt.Wait(shortDeadline(t), "k"), "nobody set")

		if err := ofJob.Wait(shortDeadline(t), "k"); err != nil {
			t.Errorf("a key outside any attempt was dropped: %v", err)
		}
	})
}

func TestNoControlMessageIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, Terms{MinNodes: 2, MaxNodes: 2}, 2)
		guest := job.nodes[1]

		// The coordinator keeps the last report of the node that failed first.
		guest.cable.unplug()

		for report := range 1000 {
			guest.Fail(Ending{Status: 7, Message: fmt.Sprint("report ", report)})
		}

		guest.ranksEnd <- nil
		guest.cable.plug()

		job.wantExit(job.nodes[0], settleTime, 7, "report 999")
	})
}

func TestTheServerStaysForARefusedNodeToHearWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := startJob(t, Terms{MinNodes: 2, MaxNodes: 2}, 1)

		disagreeing := Application{Terms: Terms{MinNodes: 2, MaxNodes: 2, MaxRestarts: 1}, NodeRank: -1}

		refused, err := job.network.dialRanks(t, "", 1)[0].Join(disagreeing, func(string) {})
		if err != nil {
			t.Fatal(err)
		}

		job.wantExit(job.nodes[0], time.Second, failure.StatusUsage, "--max-restarts")

		began := time.Now()
		time.AfterFunc(time.Second, refused.Close)
		job.network.server.Close()

		if stayed := time.Since(began); stayed < time.Second || stayed >= lingerTimeout {
			t.Errorf("the server stayed for %s, want the second that the refused node did", stayed)
		}
	})
}
