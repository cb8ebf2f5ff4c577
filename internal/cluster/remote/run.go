package remote

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// Job is a command line to run on listed hosts.
type Job struct {
	Hosts []cluster.Share
	Args  []string // gorun's own, which every host reads again
	// Exports holds the names, and the patterns such as NCCL_*, of variables to forward besides the usual ones.
	Exports []string
	// RankDir is -wdir. A host that has it needs no copy of gorun's own working directory.
	RankDir string

	RemoteShell   Shell
	AnswerTimeout time.Duration // how long a host has to answer, if that is longer than the default
	MasterAddr    string        // the first host's address; empty to work it out
	MasterPort    int           // zero for a free one
	ByTopology    bool          // --rank-order topology

	Files launcher.Files
	// InputRank is the rank whose host gets Files.Stdin, or [NoRank], [EveryRank] or [DefaultRank].
	InputRank int
	// Messages takes the hosts' own messages, each after its hosts' names unless MessagesAreJSON.
	Messages        io.Writer
	MessagesAreJSON bool
	// Say and Warn tell the user of what happens here.
	Say, Warn func(string)
}

// Local returns the assignment of a job whose only host is this machine. Such a job needs no agent, and its ranks can
// keep the terminal.
func (j Job) Local() (assigned *cluster.Assignment, isLocal bool) {
	if len(j.Hosts) > 1 || j.Hosts[0].Name != localhost {
		return nil, false
	}

	return &cluster.Assignment{NodeSizes: []int{j.Hosts[0].Ranks}}, true
}

// Run starts the job, and returns its error once every host has ended. If ctx ends, the ranks are stopped as by the
// signal that is its cause, or else by SIGTERM.
func Run(ctx context.Context, job Job) error {
	order, err := job.commonOrder()
	if err != nil {
		return err
	}

	var shells sync.WaitGroup
	defer shells.Wait()

	// The connections outlast ctx, to carry the signal out and the ranks' last output back.
	open, dropAll := context.WithCancel(context.WithoutCancel(ctx))
	defer dropAll()

	conns, err := job.connect(ctx, open, &shells)
	if err != nil {
		return err
	}

	if job.ByTopology {
		conns = job.inTopologyOrder(conns)
	}

	for _, conn := range conns {
		order.NodeSizes = append(order.NodeSizes, conn.Ranks)
	}

	in, err := newInput(job.Files.Stdin, job.InputRank, conns)
	if err != nil {
		return err
	}

	watcher := newMonitor(conns, dropAll)
	out := job.newOutput(ctx, watcher.reportOutputError)
	order.SharesOutput = out.stdout == out.stderr
	order.InputIsTyped = in.isTyped

	watcher.start(out, in)

	go func() {
		job.startNodes(conns, order)
		in.feed(conns)
	}()

	err = watcher.wait(ctx)

	out.finish()

	return err
}

// commonOrder returns the part of the job's order that is known before any host is.
func (j Job) commonOrder() (jobOrder, error) {
	dir, err := os.Getwd()
	if err != nil {
		return jobOrder{}, fmt.Errorf("the hosts need gorun's working directory: %w", err)
	}

	order := jobOrder{
		Args:        j.Args,
		Environment: forwardedEnvironment(os.Environ(), j.Exports),
		Dirs:        []string{dir},
		Secret:      rendezvous.NewSecret(),
	}

	if filepath.IsAbs(j.RankDir) {
		order.Dirs = append(order.Dirs, j.RankDir)
	}

	return order, nil
}

// inTopologyOrder orders the hosts by the switches that the host file gives, or else that their own variables do.
func (j Job) inTopologyOrder(conns []*connection) []*connection {
	var addresses, unplaced []string

	for _, conn := range conns {
		address := cmp.Or(conn.Switch, conn.Topology)
		if address == "" {
			unplaced = append(unplaced, conn.Name)
		}

		addresses = append(addresses, address)
	}

	if len(unplaced) > 0 && len(conns) > 1 {
		j.Warn("--rank-order topology: the switch of " + nameSome(unplaced) + " is not known; " +
			"add switch=spine.leaf to the host file, or set GORUN_TOPOLOGY_ADDR=spine.leaf.node on each host")
	}

	var ordered []*connection
	for _, index := range rendezvous.OrderByTopology(addresses) {
		ordered = append(ordered, conns[index])
	}

	return ordered
}

// startNodes sends node 0 its job and, once its rendezvous listens, the other nodes theirs.
func (j Job) startNodes(conns []*connection, common jobOrder) {
	start := func(node int, host string, port int) {
		own := common
		own.NodeRank = node
		own.Endpoint = net.JoinHostPort(host, strconv.Itoa(port))

		conns[node].link.send(order{Job: &own})
	}

	first, others := conns[0], conns[1:]
	if len(others) == 0 {
		start(0, "", 0)

		return
	}

	var reachedAt []string
	for _, conn := range others {
		worked := conn.Network.addressOf(first.Network, first.Address())
		reachedAt = append(reachedAt, cmp.Or(strings.Trim(j.MasterAddr, "[]"), worked))
	}

	start(0, first.Network.listenAddress(reachedAt), j.MasterPort)

	select {
	case port := <-first.port:
		for i, host := range reachedAt {
			start(1+i, host, port)
		}
	case <-first.open.Done(): // the monitor stops the others
	}
}
