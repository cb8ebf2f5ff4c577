package predict

import (
	"slices"

	"github.com/gorun/gorun/internal/analyze/fit"
	"github.com/gorun/gorun/internal/analyze/network"
)

// group is a process group.
type group struct {
	name  string
	ranks []int // global
	network.Group
}

// groupKey is the same for a group in every run of the rank.
type groupKey struct {
	name string
	network.Group
}

func (g *group) key() groupKey { return groupKey{g.name, g.Group} }

// communicator is NCCL's. PyTorch may make one for just two of a group's ranks, to send and receive.
type communicator struct {
	group *group
	size  int
}

// collective is all that a call's time depends on.
type collective struct {
	group groupKey
	// among is where the ranks that take part are: the group's, or the two of a send and its receive.
	among network.Group
	op    fit.Operation
	bytes int64
	// isOneSided marks a send or a receive without the other.
	isOneSided bool
}

// call is a collective that was launched.
type call struct {
	collective

	hostNS int64 // on CLOCK_MONOTONIC
}

// describe reads the stand-in's terms for a collective.
func (m *measurement) describe(comm communicator, op string, bytes int64, peer int) (collective, error) {
	g := comm.group
	c := collective{group: g.key(), among: g.Group, bytes: bytes, isOneSided: op == "send" || op == "receive"}

	var err error

	c.op = fit.SendReceive
	if !c.isOneSided {
		c.op, err = fit.ParseOperation(op)
	}

	if c.op != fit.SendReceive || err != nil {
		return c, err
	}

	own := slices.Index(g.ranks, m.rank)

	switch {
	case peer < 0: // to itself
		peer = own
		c.isOneSided = false
	case comm.size < len(g.ranks) && peer == 0: // a pair's communicator does not say which two; take neighbours
		peer = own - 1
	case comm.size < len(g.ranks):
		peer = own + 1
	}

	pair := []int{m.rank, g.ranks[min(max(peer, 0), len(g.ranks)-1)]}
	c.among = m.job.GroupOf(slices.Compact(pair))

	return c, nil
}

// timerKey names a function from size to time.
type timerKey struct {
	among network.Group
	op    fit.Operation
}

// pricer gives collectives' times on one model, and remembers them.
type pricer struct {
	model *network.Model
	job   network.Job

	timers map[timerKey]func(float64) float64
	times  map[collective]float64
}

func newPricer(model *network.Model, job network.Job) *pricer {
	return &pricer{model, job, map[timerKey]func(float64) float64{}, map[collective]float64{}}
}

// timeOf returns microseconds.
func (p *pricer) timeOf(c collective) float64 {
	if micros, isKnown := p.times[c]; isKnown {
		return micros
	}

	key := timerKey{c.among, c.op}
	if p.timers[key] == nil {
		p.timers[key] = p.model.Timer(p.job, c.among, c.op)
	}

	p.times[c] = p.timers[key](float64(max(c.bytes, 1)))

	return p.times[c]
}

// channels returns how many multiprocessors NCCL would use. The limits are those that its logs show on H100s.
func (c collective) channels() int64 {
	const bytesPerChannel = 32 << 10

	var limit int64

	switch isDirect := c.op == fit.AllToAll || c.op == fit.SendReceive; {
	case c.op == fit.SendReceive && c.among.Nodes > 1:
		limit = 8
	case isDirect:
		limit = 32
	case c.among.Nodes == 1:
		limit = 24
	default:
		limit = 16
	}

	return min(limit, 1+c.bytes/bytesPerChannel)
}

// bufferBytes is an allowance for a communicator's own memory. Each of about 20 channels of a ring has
// buffers of about 9 MiB for each of two neighbours. Sends and receives use smaller ones.
func (c collective) bufferBytes() int64 {
	if c.op == fit.SendReceive {
		return 64 << 20
	}

	return 384 << 20
}
