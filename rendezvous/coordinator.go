package rendezvous

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	statusFailed, statusUsage, statusTimeLimit = 1, 2, 124
	// lingerTime is how long the hosting node stays for the others to hear the verdict.
	lingerTime = 3 * time.Second
	// waitingEvery is how often nodes are told whom the job is waiting for.
	waitingEvery = 30 * time.Second
)

// coordinator decides, for all the nodes of a job, when an attempt starts, why it ended, and whether another follows.
type coordinator struct {
	mu      sync.Mutex
	host    *Application // nil until the hosting node has applied
	early   []*member    // those that applied before it
	members []*member
	guests  int // connected nodes other than the host, the refused among them
	runID   string

	attempt      int
	policy       RestartPolicy
	running      bool
	formingSince time.Time
	lastArrival  time.Time
	nextWaiting  time.Time
	ending       *Ending // of this attempt, once it has one; Status 0 to take in a new node
	endedBy      *member
	cause        string
	verdict      *Ending
}

type member struct {
	Application
	link    *link
	port    *int    // set while it is ready
	place   int     // in the running attempt, or -1
	leaving *Ending // its own verdict, if a signal is taking it out of a job that can go on
}

// attend serves one node until its link ends.
func (c *coordinator) attend(l *link, reader *bufio.Reader, application Application) error {
	m := &member{Application: application, link: l, place: -1}
	if !m.Hosting {
		c.locked(func() { c.guests++ })
		defer c.locked(func() { c.guests-- })
	}
	c.locked(func() { c.admit(m) })
	err := l.run(reader, func(n notice) {
		if n.Ready != nil || n.Ending != nil || m.Hosting { // the host's beats are our clock
			c.locked(func() { c.hear(m, n) })
		}
	})
	c.locked(func() { c.lose(m, err) })
	return err
}

func (c *coordinator) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if change(); c.host != nil && c.verdict == nil {
		c.advance()
	}
}

func (c *coordinator) admit(m *member) {
	if c.host == nil && !m.Hosting {
		c.early = append(c.early, m)
		return
	}
	if c.host == nil {
		c.host, c.runID, c.formingSince = &m.Application, rand.Text(), time.Now()
		c.policy.MaxRestarts = m.MaxRestarts
		c.nextWaiting = c.formingSince.Add(beatInterval)
		for _, applicant := range append([]*member{m}, c.early...) {
			c.admit(applicant)
		}
		c.early = nil
		return
	}
	if reason := c.objection(m); reason != "" {
		refusal := Ending{Status: statusUsage, Final: true, Message: fmt.Sprintf("the node on %s was refused: %s", m.Host, reason)}
		m.link.send(notice{Verdict: &refusal})
		// A job that cannot start without this very node need not wait for it.
		if c.attempt == 0 && !c.running && c.verdict == nil && c.host.MinNodes == c.host.MaxNodes && m.Job["--rdzv-id"] == c.host.Job["--rdzv-id"] {
			c.conclude(refusal)
		}
		return
	}
	c.members, c.lastArrival = append(c.members, m), time.Now()
	if c.running {
		c.end(nil, Ending{Message: fmt.Sprintf("a node on %s has joined", m.Host)})
	}
}

func (c *coordinator) objection(m *member) string {
	describe := func(a Application) map[string]string {
		terms := maps.Collect(maps.All(a.Job))
		terms["--nnodes"], terms["--max-restarts"] = fmt.Sprintf("%d:%d", a.MinNodes, a.MaxNodes), fmt.Sprint(a.MaxRestarts)
		terms["whether --node-rank is given"] = fmt.Sprint(a.NodeRank >= 0)
		return terms
	}
	ours, theirs := describe(*c.host), describe(m.Application)
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(ours)), slices.Sorted(maps.Keys(theirs))) {
		if ours[name] != theirs[name] {
			return fmt.Sprintf("%s is %q there and %q on %s; give every node the same", name, theirs[name], ours[name], c.host.Host)
		}
	}
	at := slices.IndexFunc(c.members, func(other *member) bool { return m.NodeRank >= 0 && other.NodeRank == m.NodeRank })
	switch {
	case c.verdict != nil:
		return "the job has ended"
	case at >= 0:
		return fmt.Sprintf("%s is node %d already; give each node its own --node-rank", c.members[at].Host, m.NodeRank)
	case len(c.members) >= c.host.MaxNodes:
		return fmt.Sprintf("the job has all of its %d nodes", c.host.MaxNodes)
	}
	return ""
}

func (c *coordinator) hear(m *member, n notice) {
	if n.Ready != nil {
		m.port = n.Ready
	}
	if !slices.Contains(c.members, m) {
		return
	}
	// A scheduler takes a node from an elastic job by signalling it, which must not end the others.
	if n.Ending != nil && n.Ending.Signal != 0 && !m.Hosting && c.host.MinNodes < c.host.MaxNodes {
		m.leaving = n.Ending
		n.Ending = &Ending{Status: m.leaving.Status, Message: fmt.Sprintf("the node on %s was %s", m.Host, m.leaving.Message)}
	}
	if n.Ending != nil && (m.place >= 0 || n.Ending.Final) {
		c.end(m, *n.Ending)
	}
	if m.leaving != nil && m.port != nil {
		m.link.send(notice{Verdict: m.leaving})
		c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
	}
}

// end keeps an attempt's first ending. The node that gave it may tell it again, in full.
func (c *coordinator) end(by *member, ending Ending) {
	isNews := c.ending == nil || (ending.Final && !c.ending.Final)
	switch {
	case !c.running && ending.Final:
		c.conclude(ending)
	case !c.running:
	case c.ending == nil || (c.ending.Status == 0 && ending.Final) || (by != nil && by == c.endedBy):
		ending.Final = ending.Final || (c.ending != nil && c.ending.Final)
		c.ending, c.endedBy = &ending, by
	default:
		c.ending.Final = c.ending.Final || ending.Final
	}
	for _, m := range c.members {
		if isNews && c.running && m != by && m.place >= 0 {
			m.link.send(notice{Ending: &ending})
		}
	}
}

func (c *coordinator) lose(m *member, err error) {
	c.early = slices.DeleteFunc(c.early, func(other *member) bool { return other == m })
	if at := slices.Index(c.members, m); at >= 0 {
		if c.members = slices.Delete(c.members, at, at+1); m.place >= 0 && c.running {
			c.end(nil, Ending{Status: statusFailed, Message: fmt.Sprintf("lost node %d on %s: %v", m.place, m.Host, err)})
		}
	}
}

func (c *coordinator) advance() {
	allReady := !slices.ContainsFunc(c.members, func(m *member) bool { return m.port == nil })
	if c.running && allReady {
		switch e := c.ending; {
		case e == nil:
			c.conclude(Ending{})
		case !c.policy.Restart(e):
			c.conclude(*e)
		default:
			c.attempt, c.cause, c.formingSince = c.attempt+1, e.Message, time.Now()
		}
		c.running, c.ending, c.endedBy = false, nil, nil
	}
	if c.running || c.verdict != nil {
		return
	}
	switch count := len(c.members); {
	case allReady && (count == c.host.MaxNodes || (count >= c.host.MinNodes && time.Since(c.lastArrival) >= c.host.LastCall)):
		c.start()
	case count >= c.host.MinNodes:
	case time.Since(c.formingSince) > c.host.JoinTimeout:
		c.conclude(Ending{Status: statusTimeLimit, Message: fmt.Sprintf("gave up after %s %s", c.host.JoinTimeout, c.waitingFor())})
	case time.Now().After(c.nextWaiting):
		c.nextWaiting = time.Now().Add(waitingEvery)
		for _, m := range c.members {
			m.link.send(notice{Waiting: c.waitingFor()})
		}
	}
}

func (c *coordinator) waitingFor() string {
	present, hosts := map[int]bool{}, []string{}
	for _, m := range c.members {
		present[m.NodeRank], hosts = true, append(hosts, m.Host)
	}
	if c.host.NodeRank >= 0 {
		return fmt.Sprintf("waiting for node %s of %d", Ranges(absent(c.host.MaxNodes, present)), c.host.MaxNodes)
	}
	return fmt.Sprintf("waiting for %d more of %d nodes; here: %.200s", c.host.MinNodes-len(c.members), c.host.MinNodes, strings.Join(hosts, ", "))
}

// start puts the hosting node first: it applied first, and with --node-rank it is node 0.
func (c *coordinator) start() {
	slices.SortStableFunc(c.members, func(a, b *member) int { return cmp.Compare(a.NodeRank, b.NodeRank) })
	round := Round{
		Attempt: c.attempt, Restarts: c.policy.Restarts, RunID: c.runID, Cause: c.cause,
		MasterAddr: hostOf(c.members[len(c.members)-1].link.conn.LocalAddr()), MasterPort: *c.members[0].port,
	}
	for _, m := range c.members {
		round.NodeSizes = append(round.NodeSizes, m.Ranks)
	}
	for place, m := range c.members {
		round.Node, m.place, m.port = place, place, nil
		m.link.send(notice{Round: new(round)})
	}
	c.running = true
}

func (c *coordinator) conclude(verdict Ending) {
	if c.verdict == nil {
		c.verdict = &verdict
		for _, m := range c.members {
			m.link.send(notice{Verdict: c.verdict})
		}
	}
}

// linger waits briefly for the nodes to leave, once they have a verdict to hear.
func (c *coordinator) linger() {
	for deadline := time.Now().Add(lingerTime); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		c.mu.Lock()
		staying := c.verdict != nil && c.guests > 0
		c.mu.Unlock()
		if !staying {
			return
		}
	}
}
