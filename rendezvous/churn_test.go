package rendezvous

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gorun/gorun/failure"
)

const (
	churnEvents         = 500
	eventsBetweenChecks = 25 // after this many, the job must settle into one attempt
)

// churnPauses are the times between two events: within a message, a last call, a heartbeat and a loss.
var churnPauses = []time.Duration{0, 0, time.Millisecond, 300 * time.Millisecond, 2 * time.Second, 8 * time.Second}

// mishaps are what can happen to a node other than node 0.
var mishaps = []func(*testNode){
	(*testNode).kill,
	func(n *testNode) { n.interrupt(&terminated) },
	func(n *testNode) {
		n.interrupt(&Ending{Status: failure.StatusOutputClosed, Final: true, NodeOnly: true})
	},
	func(n *testNode) { n.cable.reset() },
	func(n *testNode) { n.cable.unplug() },
	func(n *testNode) { n.cable.plug() },
	func(n *testNode) { n.setStopTime(3 * time.Second) },
	func(n *testNode) {
		select {
		case n.ranksEnd <- &Ending{Status: 3, Message: "a rank failed"}:
		default: // it is between attempts
		}
	},
}

func TestAnElasticJobSurvivesChurn(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { churn(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func churn(t *testing.T, random *rand.Rand) {
	// An event costs at most one restart.
	job := startJob(t, Terms{MinNodes: 2, MaxNodes: 5, MaxRestarts: churnEvents}, 3)
	host := job.nodes[0]

	for event := 1; event <= churnEvents; event++ {
		job.causeEvent(random)
		time.Sleep(churnPauses[random.IntN(len(churnPauses))])

		if host.hasExited() {
			t.Fatalf("the job ended after event %d: %v", event, host.result)
		}

		if event%eventsBetweenChecks == 0 {
			job.wantRecovery()
		}
	}

	survivors := job.liveNodes()
	for _, n := range survivors {
		n.ranksEnd <- nil
	}

	for _, n := range survivors {
		job.wantExit(n, settleTime, 0, "")
	}
}

func (j *testJob) liveNodes() []*testNode {
	return slices.DeleteFunc(slices.Clone(j.nodes), (*testNode).hasExited)
}

func (j *testJob) causeEvent(random *rand.Rand) {
	guests := j.liveNodes()[1:]

	switch draw := random.IntN(20); {
	case draw == 0:
		j.addNodeWith(func(a *Application) { a.Job = map[string]string{"the program": "another"} })
	case draw < 7 || len(guests) == 0:
		j.addNode()
	default:
		mishap := mishaps[random.IntN(len(mishaps))]
		mishap(guests[random.IntN(len(guests))])
	}
}

// wantRecovery mends the network, and checks that every node that is left ends up in one attempt.
func (j *testJob) wantRecovery() {
	j.t.Helper()

	for _, n := range j.nodes {
		n.cable.plug()
	}

	time.Sleep(settleTime)

	for len(j.liveNodes()) < j.terms.MinNodes {
		j.addNode()
	}

	time.Sleep(settleTime)

	round := j.nodes[0].currentRound()
	if round == nil {
		j.t.Fatal("node 0 is in no attempt")
	}

	j.wantRunning(round.Restarts, j.liveNodes()...)
}
