package cli

import (
	"math"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

const nodeFlags = "Several nodes, and restarts"

// fromPET marks a flag as one of torchrun's, which can also be given as a PET_* variable, or
// failing that as one of the fallback variables.
func fromPET(flag cli.Flag, fallbacks ...string) cli.Flag {
	name := mainName(flag)
	if name == "nproc" {
		name = "nproc-per-node"
	}

	variables := append([]string{cluster.PETVariable(name)}, fallbacks...)

	switch flag := flag.(type) {
	case *cli.StringFlag:
		flag.EnvVars = variables
	case *cli.BoolFlag:
		flag.EnvVars = variables
	}

	return flag
}

// meetingFlags say how nodes find one another.
func meetingFlags() []cli.Flag {
	return []cli.Flag{
		fromPET(text(nodeFlags, "nnodes", "", "run on `N` nodes, or on MIN:MAX (default: 1, or Slurm's count)")),
		fromPET(text(nodeFlags, "node-rank", "", "this node's `INDEX` (default: from Slurm or Kubernetes)")),
		fromPET(text(nodeFlags, "master-addr", "", "`HOST` of node 0")),
		fromPET(text(nodeFlags, "master-port", "",
			"`PORT` on node 0 where nodes meet (default: 29500); on one node, MASTER_PORT")),
		fromPET(text(nodeFlags, "rdzv-endpoint", "", "`HOST[:PORT]` where nodes meet and are given their ranks")),
		fromPET(text(nodeFlags, "rdzv-backend", "", "`KIND` of rendezvous: static or c10d")),
		fromPET(text(nodeFlags, "rdzv-id", "", "the job's `ID`, the same on every node")),
		fromPET(text(nodeFlags, "rdzv-conf", "", "rendezvous settings, as `KEY=VALUE,...`, such as join_timeout=900")),
		fromPET(toggle(nodeFlags, "standalone", "run on this node alone, whatever the environment says")),
		fromPET(text(nodeFlags, "local-addr", "", "on node 0, the `HOST` that its ranks get as MASTER_ADDR")),
		text(nodeFlags, "token-file", "",
			"`FILE` with the job's secret (default: $GORUN_TOKEN, else ~/.config/gorun/token)"),
	}
}

// launchFlags say how a job spans nodes and attempts.
func launchFlags() []cli.Flag {
	return append(meetingFlags(),
		text(nodeFlags, "rank-order", "given", "number the nodes in this `ORDER`: given or topology"),
		fromPET(text(nodeFlags, "max-restarts", "0", "after a failure, restart the whole job up to `N` times")),
		fromPET(text(jobFlags, "numa-binding", "",
			"bind each rank to CPUs near its GPU, by `MODE`: node, socket, exclusive or core-complex")),
		fromPET(text(nodeFlags, "role", "", "give the ranks `NAME` as their ROLE_NAME")),
		fromPET(text(nodeFlags, "monitor-interval", "",
			"torchrun's polling `SECONDS`; unused, as gorun sees an exit at once")),
		fromPET(text(nodeFlags, "start-method", "", "torchrun's `METHOD`; unused, as every rank is a new process")),
		fromPET(text(nodeFlags, "signals-to-handle", "", "check that gorun forwards these `SIGNALS` to the ranks")),
		fromPET(text(outputFlags, "logs-specs", "", "torchrun's `NAME` for a layout of logs; only default")),
		fromPET(text(outputFlags, "event-log-handler", "", "torchrun's `NAME` for a log of events; only null")),
		text(jobFlags, "timeout", "", "end the job, with status 124, after `DURATION`"),
	)
}

// readLaunch reads the flags of launchFlags.
func (in *invocation) readLaunch(c *cli.Context) (job.Launch, error) {
	if err := cluster.CheckLogging(c.String("logs-specs"), c.String("event-log-handler")); err != nil {
		return job.Launch{}, err
	}

	if err := cluster.CheckSignals(c.String("signals-to-handle")); err != nil {
		return job.Launch{}, err
	}

	launch := job.Launch{
		RunID: c.String("rdzv-id"),
		Role:  c.String("role"),
		Terms: map[string]string{"--rdzv-id": c.String("rdzv-id")},
	}

	var (
		masterPort int
		byTopology bool
		err        error
	)

	readInto(c, "max-restarts", units.IntBetween(0, math.MaxInt32), &launch.MaxRestarts, &err)
	readInto(c, "timeout", units.ParseSpan, &launch.Timeout, &err)
	readInto(c, "master-port", units.IntBetween(0, cluster.MaxPort), &masterPort, &err)
	readInto(c, "rank-order", cluster.ParseRankOrder, &byTopology, &err)

	if err != nil {
		return job.Launch{}, err
	}

	if byTopology {
		launch.Terms["--rank-order"] = "topology"
	}

	in.endAfter(launch.Timeout)

	resolved, err := cluster.Resolve(c.Context, cluster.Request{
		Nodes:      c.String("nnodes"),
		NodeRank:   c.String("node-rank"),
		MasterAddr: c.String("master-addr"),
		MasterPort: masterPort,
		LocalAddr:  c.String("local-addr"),
		Endpoint:   c.String("rdzv-endpoint"),
		Backend:    c.String("rdzv-backend"),
		Conf:       c.String("rdzv-conf"),
		Standalone: c.Bool("standalone"),
		TokenFile:  c.String("token-file"),
		ByTopology: byTopology,

		HasOwnNodeRank: in.lastGiven("node-rank") != "",
		Assigned:       in.assigned,
	}, os.Getenv)
	if err != nil {
		return job.Launch{}, err
	}

	in.warn(resolved.Warnings)
	launch.Place = resolved.Place
	launch.MasterAddr = resolved.MasterAddr
	launch.MasterPort = resolved.MasterPort

	return launch, nil
}

// placeRanks reads --nproc and --numa-binding into the request.
func (in *invocation) placeRanks(c *cli.Context, request *job.Request) error {
	ranks, err := in.node.CountRanks(c.Context, c.String("nproc"), request.Device, request.Env)
	if err != nil {
		return err
	}

	request.Ranks = ranks

	mode := c.String("numa-binding")
	if mode == "" {
		return nil
	}

	if err := hardware.CheckBinding(mode); err != nil {
		return err
	}

	device, err := in.node.Device(c.Context, request.Device, request.Env)
	if err != nil {
		return err
	}

	request.CPUs, err = device.NearCPUs(mode, ranks, launcher.AllowedCPUs(), "/sys")

	return err
}
