package rendezvous

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorun/gorun/failure"
)

const (
	// lingerTimeout is how long node 0 keeps its server up for the other nodes to hear the verdict.
	lingerTimeout      = 3 * time.Second
	lingerPollInterval = 2 * time.Millisecond
	// waitingReportInterval is how often the nodes are told whom the job is waiting for.
	waitingReportInterval = 30 * time.Second

	notInAttempt = -1
)

// coordinator decides, for all the nodes of a job, when an attempt starts, why it ended, and whether
// another follows. It is a state machine:
//
//	forming ──> running ──> stopping ──> forming again, or concluded
//
// Every event goes through [coordinator.update], and the other methods run under its lock. It has no
// timer of its own: node 0's heartbeats are events, so deadlines are checked once a second.
type coordinator struct {
	store     *store
	listeners *listeners

	mu         sync.Mutex
	host       *member   // node 0; nil until it has applied
	members    []*member // the nodes in the job
	applicants []*member // the nodes that are waiting for node 0, or for a place
	guestLinks int       // connections of nodes other than node 0, including refused ones

	runID   string
	attempt int
	policy  RestartPolicy
	cause   string        // why the last attempt ended
	delay   time.Duration // the back-off before the next attempt
	verdict *Ending       // how the job ended, once it has

	// While an attempt is forming.
	formingSince      time.Time
	lastArrival       time.Time
	nextWaitingReport time.Time

	// While an attempt is running or stopping.
	running bool
	started time.Time // when its ranks were to start
	ending  *Ending   // why it is stopping, if it is
	endedBy *member   // the node that reported the ending, if one did
}

// member is the coordinator's record of one node.
type member struct {
	Application
	id      string // the same when the node rejoins
	runID   string // of the job that it was in, if it is rejoining
	link    *link
	arrived time.Time

	node         int       // its rank in the current attempt, or notInAttempt
	port         *int      // the port that it has reserved; set only while it is ready
	readyDueFrom time.Time // when it arrived, or was last told to stop
	leaving      *Ending   // its own verdict, if it is leaving a job that goes on
}

// isReady reports whether the node has no rank running, and is waiting for a round.
func (m *member) isReady() bool { return m.port != nil }

// dismiss tells the node that the job is over for it.
func (m *member) dismiss(verdict Ending) { m.link.send(controlMessage{Verdict: &verdict}) }

// serveNode serves one node until its link ends.
func (c *coordinator) serveNode(l *link, join request) {
	m := &member{
		Application:  *join.Application,
		id:           join.NodeID,
		runID:        join.RunID,
		link:         l,
		arrived:      time.Now(),
		node:         notInAttempt,
		readyDueFrom: time.Now(),
	}

	if !m.Hosting {
		c.update(func() { c.guestLinks++ })
		defer c.update(func() { c.guestLinks-- })
	}

	c.update(func() { c.apply(m) })

	err := l.run(func(message controlMessage) {
		isHeartbeat := message.Ready == nil && message.Ending == nil
		if !isHeartbeat || m.Hosting {
			c.update(func() { c.handle(m, message) })
		}
	})

	c.update(func() { c.lose(m, err) })
}

// update applies an event, and then takes whatever step has become possible.
func (c *coordinator) update(event func()) {
	c.mu.Lock()
	defer c.mu.Unlock()

	event()

	if c.host == nil {
		return
	}

	c.removeStuckNodes()

	if c.verdict == nil && c.running && c.allReady() {
		c.finishAttempt()
	}

	c.reviewApplicants()

	if c.verdict == nil && !c.running {
		c.listeners.reclaim()
		c.formAttempt()
	}
}

// beginJob takes the job's settings from node 0.
func (c *coordinator) beginJob(host *member) {
	c.host = host
	c.runID = rand.Text()
	c.policy.MaxRestarts = host.MaxRestarts
	c.formingSince = time.Now()
	c.nextWaitingReport = c.formingSince.Add(heartbeatInterval)

	c.admit(host)
}

func (c *coordinator) handle(m *member, message controlMessage) {
	if message.Ready != nil {
		m.port = message.Ready
	}

	if message.Ending != nil {
		c.handleEnding(m, *message.Ending)
	}

	if m.leaving != nil && m.isReady() {
		m.dismiss(*m.leaving)
		c.remove(m)
	}
}

func (c *coordinator) handleEnding(m *member, ending Ending) {
	// An applicant is not in the job yet, so all that it can end is its own wait.
	if !slices.Contains(c.members, m) {
		if ending.Final {
			m.leaving = &ending
		}

		return
	}

	// A scheduler takes a node from an elastic job by signalling it, which must not end the others.
	isOwnTrouble := ending.Signal != 0 || (ending.Final && ending.NodeOnly)
	if isOwnTrouble && m != c.host && c.host.isElastic() {
		m.leaving = new(ending)
		ending = departure(m.Host, ending)
	}

	// A node that has rejoined may still report the failure of an earlier attempt.
	if m.node != notInAttempt || ending.Final {
		c.endAttempt(m, ending)
	}
}

// departure returns what a node's own ending means for the nodes that stay.
func departure(host string, own Ending) Ending {
	if own.Signal != 0 {
		return Ending{Status: own.Status, Message: fmt.Sprintf("the node on %s was %s", host, own.Message)}
	}

	return Ending{Status: own.Status, Message: fmt.Sprintf("the node on %s has left: %s", host, own.Message)}
}

// endAttempt stops the running attempt. by is the node that asks for it, or nil.
func (c *coordinator) endAttempt(by *member, ending Ending) {
	if !c.running {
		if ending.Final {
			c.conclude(ending)
		}

		return
	}

	isFirst := c.ending == nil
	wasFinal := !isFirst && c.ending.Final

	if c.replacesEnding(by, ending) {
		c.ending = new(ending)
		c.endedBy = by
	}

	c.ending.Final = wasFinal || ending.Final

	for _, m := range c.members {
		if m.node == notInAttempt {
			continue
		}

		if isFirst {
			m.readyDueFrom = time.Now()
		}

		isNews := isFirst || (ending.Final && !wasFinal)
		if isNews && m != by {
			m.link.send(controlMessage{Ending: &ending})
		}
	}
}

// replacesEnding reports whether the ending becomes the attempt's. The first usually stands, because later
// failures are its consequences.
func (c *coordinator) replacesEnding(by *member, ending Ending) bool {
	if c.ending == nil {
		return true
	}

	// A node reports a failure at once, and again in full when its ranks have ended.
	if by != nil && by == c.endedBy {
		return true
	}

	// The job would have survived the first ending, so this is the one that ends it.
	return ending.Final && c.policy.allowsRestart(c.ending)
}

func (c *coordinator) allReady() bool {
	return !slices.ContainsFunc(c.members, func(m *member) bool { return !m.isReady() })
}

// finishAttempt decides what follows an attempt whose ranks have all ended.
func (c *coordinator) finishAttempt() {
	ending := c.ending

	c.running = false
	c.ending = nil
	c.endedBy = nil

	switch {
	case ending == nil:
		c.conclude(Ending{})
	case !c.policy.Restart(ending):
		c.conclude(*ending)
	default:
		c.attempt++
		c.cause = ending.Message
		c.delay = c.policy.Backoff(*ending, time.Since(c.started))
		c.formingSince = time.Now()
	}
}

// formAttempt starts the next attempt if it has its nodes, and gives up if they do not come.
func (c *coordinator) formAttempt() {
	joinTimedOut := time.Since(c.formingSince) > c.host.JoinTimeout

	if len(c.members) >= c.host.MinNodes {
		isFull := len(c.members) == c.host.MaxNodes
		lastCallIsOver := time.Since(c.lastArrival) >= c.host.LastCall
		// Each arrival begins the last call anew. Nodes that keep coming and going must not do that for good.
		waitedEnough := time.Since(c.formingSince) > c.host.JoinTimeout+c.host.LastCall

		if c.allReady() && (isFull || lastCallIsOver || waitedEnough) {
			c.startAttempt()
		}

		return
	}

	if joinTimedOut {
		message := fmt.Sprintf("gave up after %s %s", c.host.JoinTimeout, c.describeWait())
		c.conclude(Ending{Status: failure.StatusTimeout, Message: message})

		return
	}

	if time.Now().After(c.nextWaitingReport) {
		c.nextWaitingReport = time.Now().Add(waitingReportInterval)
		report := controlMessage{Waiting: c.describeWait()}

		for _, m := range c.members {
			m.link.send(report)
		}
	}
}

// describeWait says which nodes the job lacks.
func (c *coordinator) describeWait() string {
	var hosts []string

	present := map[int]bool{}

	for _, m := range c.members {
		hosts = append(hosts, m.Host)
		present[m.NodeRank] = true
	}

	if c.host.NodeRank >= 0 {
		missing := missingRanks(c.host.MaxNodes, present)

		return fmt.Sprintf("waiting for node %s of %d", Ranges(missing), c.host.MaxNodes)
	}

	return fmt.Sprintf("waiting for %d more of %d nodes; here: %.200s",
		c.host.MinNodes-len(c.members), c.host.MinNodes, strings.Join(hosts, ", "))
}

// startAttempt numbers the nodes, and sends each its round.
func (c *coordinator) startAttempt() {
	c.store.forget(func(key string) bool {
		attempt, found := attemptOfKey(key)

		return found && attempt < c.attempt
	})

	c.orderMembers()

	// The host may have dialled itself over loopback, so its address is taken from another node's connection.
	lastMember := c.members[len(c.members)-1]

	round := Round{
		Attempt:    c.attempt,
		Restarts:   c.policy.Restarts,
		MasterAddr: ipOf(lastMember.link.conn.LocalAddr()),
		MasterPort: *c.members[0].port,
		RunID:      c.runID,
		Cause:      c.cause,
		// The wait for nodes counts towards the back-off.
		Delay: max(0, c.delay-time.Since(c.formingSince)),
	}

	c.lendPort(&round)

	for _, m := range c.members {
		round.NodeSizes = append(round.NodeSizes, m.Ranks)
		round.NodeHosts = append(round.NodeHosts, m.Host)
	}

	for node, m := range c.members {
		m.node = node
		m.port = nil

		round.Node = node
		m.link.send(controlMessage{Round: new(round)})
	}

	c.running = true
	c.started = time.Now().Add(round.Delay)
}

// lendPort gives the round the port where the nodes met, if they all want it. Should that fail, the
// round keeps the port that node 0 has reserved.
func (c *coordinator) lendPort(round *Round) {
	if slices.ContainsFunc(c.members, func(m *member) bool { return !m.WantsPort }) {
		return
	}

	if lentPort, storePort, err := c.listeners.lend(); err == nil {
		round.MasterPort = lentPort
		round.StorePort = storePort
	}
}

// conclude ends the job on every node. The first verdict stands.
func (c *coordinator) conclude(verdict Ending) {
	if c.verdict != nil {
		return
	}

	c.verdict = &verdict

	for _, m := range c.members {
		m.dismiss(verdict)
	}
}

// linger waits briefly for the other nodes to disconnect, if they have a verdict to hear.
func (c *coordinator) linger() {
	deadline := time.Now().Add(lingerTimeout)

	for c.hasGuestsToTell() && time.Now().Before(deadline) {
		time.Sleep(lingerPollInterval)
	}
}

func (c *coordinator) hasGuestsToTell() bool {
	c.mu.Lock()
	defer c.mu.Unlock()

	return c.verdict != nil && c.guestLinks > 0
}
