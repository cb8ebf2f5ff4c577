package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gorun/gorun/rendezvous"
)

const (
	ranksPerNode = 8
	gatherBytes  = 256
)

// rendezvousScale measures how long simulated nodes take to join, and their ranks to pass a barrier and a gather. All
// of them are goroutines that connect over loopback.
func rendezvousScale(device) {
	for _, nodes := range []int{128, 256, 512} {
		seconds := timeMeeting(nodes).Seconds()
		show(fmt.Sprintf("join, barrier and gather, %d nodes of %d ranks", nodes, ranksPerNode), "%.2f s %s",
			seconds, target("under 2", seconds < 2))
	}
}

// simulatedJob is what the nodes of one meeting share.
type simulatedJob struct {
	nodes           int
	address, secret string
}

func timeMeeting(nodes int) time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	secret := rendezvous.NewSecret()
	server := must(rendezvous.Listen("127.0.0.1:0", secret))
	defer server.Close()
	job := simulatedJob{nodes: nodes, address: server.Address(), secret: secret}

	began := time.Now()
	var running sync.WaitGroup
	for index := range nodes {
		running.Go(func() { job.runNode(ctx, index) })
	}
	running.Wait()
	return time.Since(began)
}

func (j simulatedJob) dial(ctx context.Context, rank, size int) *rendezvous.Client {
	return must(rendezvous.Dial(ctx, rendezvous.Member{Address: j.address, Secret: j.secret, Rank: rank, Size: size}))
}

// runNode joins the job, runs its ranks, and waits for the job's end.
func (j simulatedJob) runNode(ctx context.Context, index int) {
	application := rendezvous.Application{
		Terms:       rendezvous.Terms{MinNodes: j.nodes, MaxNodes: j.nodes},
		Host:        must(os.Hostname()),
		Ranks:       ranksPerNode,
		NodeRank:    index,
		Hosting:     index == 0,
		JoinTimeout: time.Minute,
	}
	node := must(j.dial(ctx, 0, 1).Join(application, func(string) {}))
	defer node.Close()

	round := must(node.Next(ctx, 1, nil))
	var ranks sync.WaitGroup
	for local := range ranksPerNode {
		ranks.Go(func() { j.runRank(ctx, ranksPerNode*round.Node+local) })
	}
	ranks.Wait()

	must(node.Next(ctx, 1, nil))
}

func (j simulatedJob) runRank(ctx context.Context, rank int) {
	client := j.dial(ctx, rank, ranksPerNode*j.nodes)
	defer client.Close()

	check(client.Barrier(ctx, "barrier"))
	must(client.Gather(ctx, "gather", make([]byte, gatherBytes)))
}
