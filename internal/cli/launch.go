package cli

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/cluster"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/node/hardware"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

const (
	nodeFlags = "Several nodes, and restarts"
	maxNodes  = 1 << 16
)

func petVariable(flag string) string {
	return "PET_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// fromPET lets a flag of torchrun's be given as torchrun's variable too. The command line wins.
func fromPET(flag cli.Flag) cli.Flag {
	name := flag.Names()[0]
	if name == "nproc" {
		name = "nproc-per-node"
	}
	variables := []string{petVariable(name)}
	switch f := flag.(type) {
	case *cli.StringFlag:
		f.EnvVars = variables
	case *cli.BoolFlag:
		f.EnvVars = variables
	}
	return flag
}

// refusedFlags are torchrun's that gorun cannot honour, each with what to do instead.
var refusedFlags = map[string]string{
	"virtual-local-rank":       "set CUDA_VISIBLE_DEVICES from LOCAL_RANK in the program",
	"logs-specs":               "use --log-dir, --tee and --redirects",
	"event-log-handler":        "use --log-json",
	"duplicate-stdout-filters": "search the files under --log-dir",
	"duplicate-stderr-filters": "search the files under --log-dir",
}

// meetingFlags say how nodes find one another.
func meetingFlags() (flags []cli.Flag) {
	for _, flag := range []cli.Flag{
		text(nodeFlags, "nnodes", "", "`N` nodes, or MIN:MAX (default: 1, or Slurm's)"),
		text(nodeFlags, "node-rank", "", "this node's `INDEX` (default: Slurm's or Kubernetes')"),
		text(nodeFlags, "master-addr", "", "`HOST` of node 0"),
		text(nodeFlags, "master-port", "", "`PORT` of node 0's rendezvous (default: 29500); on one node, MASTER_PORT"),
		text(nodeFlags, "rdzv-endpoint", "", "`HOST[:PORT]` where nodes meet and are given their ranks"),
		text(nodeFlags, "rdzv-backend", "", "`KIND`: static or c10d"),
		text(nodeFlags, "rdzv-id", "", "the job's `ID`, the same on every node"),
		text(nodeFlags, "rdzv-conf", "", "`KEY=SECONDS,...` for join_timeout and last_call_timeout"),
		toggle(nodeFlags, "standalone", "run on this node alone, whatever the environment says"),
		text(nodeFlags, "local-addr", "", "`HOST` to give this node's ranks as MASTER_ADDR, on node 0"),
	} {
		flags = append(flags, fromPET(flag))
	}
	return append(flags, text(nodeFlags, "token-file", "", "`FILE` with the job's secret (default: $GORUN_TOKEN, else ~/.config/gorun/token)"))
}

func launchFlags() []cli.Flag {
	flags := meetingFlags()
	for _, flag := range []cli.Flag{
		text(nodeFlags, "max-restarts", "0", "restart the whole job up to `N` times"),
		text(jobFlags, "numa-binding", "", "bind ranks near their GPUs, by `MODE`: node, or exclusive to share no CPU"),
		text(nodeFlags, "role", "", "the ranks' ROLE_NAME, as `NAME`"),
		text(nodeFlags, "monitor-interval", "", "accepted, as `SECONDS`; gorun sees an exit at once"),
		text(nodeFlags, "start-method", "", "accepted, as `METHOD`; it has no effect on scripts in torchrun either"),
		text(nodeFlags, "signals-to-handle", "", "accepted, if gorun forwards all the `SIGNALS`"),
	} {
		flags = append(flags, fromPET(flag))
	}
	return append(flags, text(jobFlags, "timeout", "", "end the job, with status 124, after `D`"))
}

func checkTorchrunOnly(c *cli.Context) error {
	for name, advice := range refusedFlags {
		if variable := petVariable(name); os.Getenv(variable) != "" && os.Getenv(variable) != "0" {
			return failure.Usagef("gorun cannot honour %s; unset it, and %s", variable, advice)
		}
	}
	forwarded := strings.Split(launcher.ForwardedSignals, ",")
	for _, name := range readList([]string{cmp.Or(c.String("signals-to-handle"), "SIGTERM")}) {
		if !slices.Contains(forwarded, name) {
			return failure.Usagef("--signals-to-handle: gorun does not forward %q; it always forwards %s", name, strings.Join(forwarded, ", "))
		}
	}
	if backend := c.String("rdzv-backend"); !slices.Contains([]string{"", "static", "c10d"}, backend) {
		return failure.Usagef("--rdzv-backend %s: gorun has its own rendezvous; use c10d, with node 0 as --rdzv-endpoint", backend)
	}
	return nil
}

// readLaunch finds the node's place. Flags beat PET_ variables, which beat Slurm and Kubernetes.
func (in *invocation) readLaunch(c *cli.Context) (launch job.Launch, err error) {
	if err := checkTorchrunOnly(c); err != nil {
		return launch, err
	}
	launch = job.Launch{RunID: c.String("rdzv-id"), Role: c.String("role"), Terms: map[string]string{"--rdzv-id": c.String("rdzv-id")}}
	launch.Place = cluster.Place{MinNodes: 1, MaxNodes: 1, TokenFile: c.String("token-file"), JoinTimeout: cluster.DefaultJoinTimeout, LastCall: cluster.DefaultLastCall}
	if launch.MaxRestarts, err = read(c, "max-restarts", units.IntBetween(0, 1<<30)); err != nil {
		return launch, err
	}
	if launch.Timeout, err = read(c, "timeout", units.ParseSpan); err != nil {
		return launch, err
	}
	if launch.MasterPort, err = read(c, "master-port", units.IntBetween(0, 65535)); err != nil {
		return launch, err
	}
	if err := readRendezvousConf(c, &launch.Place); err != nil {
		return launch, err
	}
	var slurm *cluster.Slurm
	var allocated int
	if !c.Bool("standalone") {
		if slurm, allocated, err = cluster.ReadSlurm(os.Getenv); err != nil {
			return launch, err
		}
	}
	if err := readNodeCount(c, slurm, &launch.Place); err != nil {
		return launch, err
	}
	if allocated > launch.Place.MaxNodes {
		in.log.Warn(fmt.Sprintf("Slurm allocated %d nodes, and this job uses %d; start it as `srun --ntasks-per-node=1 gorun ...` to use all", allocated, launch.Place.MaxNodes))
	}
	if launch.Place.MaxNodes == 1 {
		_, err = read(c, "node-rank", units.IntBetween(0, 0))
		launch.MasterAddr = strings.Trim(cmp.Or(c.String("local-addr"), c.String("master-addr")), "[]")
		return launch, err
	}
	err = readEndpoint(c, slurm, &launch)
	if launch.Place.NodeRank == 0 {
		launch.MasterAddr = strings.Trim(c.String("local-addr"), "[]")
	}
	return launch, err
}

func readRendezvousConf(c *cli.Context, place *cluster.Place) error {
	if c.String("rdzv-conf") == "" {
		return nil
	}
	pairs, err := readPairs("--rdzv-conf", readList([]string{c.String("rdzv-conf")}))
	for key, value := range pairs {
		span, errSpan := units.ParseDuration(value)
		switch {
		case key != "join_timeout" && key != "timeout" && key != "last_call_timeout":
			return failure.Usagef("--rdzv-conf: gorun cannot honour %s; it takes join_timeout, timeout and last_call_timeout", key)
		case errSpan != nil:
			return failure.Usagef("--rdzv-conf %s: %w", key, errSpan)
		case key == "last_call_timeout":
			place.LastCall = span
		default:
			place.JoinTimeout = span
		}
	}
	return err
}

func readNodeCount(c *cli.Context, slurm *cluster.Slurm, place *cluster.Place) error {
	text := c.String("nnodes")
	if text == "" && slurm != nil {
		text = strconv.Itoa(slurm.Nodes)
	}
	low, high, isRange := strings.Cut(cmp.Or(text, "1"), ":")
	if !isRange {
		high = low
	}
	var errLow, errHigh error
	place.MinNodes, errLow = units.IntBetween(1, maxNodes)(low)
	place.MaxNodes, errHigh = units.IntBetween(place.MinNodes, maxNodes)(high)
	if errLow != nil || errHigh != nil {
		return failure.Usagef("--nnodes %.40s: give N or MIN:MAX, from 1 to %d", text, maxNodes)
	} else if c.Bool("standalone") && place.MinNodes > 1 {
		return failure.Usagef("--standalone is one node, and --nnodes is %s; give one of them", text)
	} else if c.Bool("standalone") {
		place.MaxNodes = 1
	}
	return nil
}

func readEndpoint(c *cli.Context, slurm *cluster.Slurm, launch *job.Launch) (err error) {
	place, endpoint := &launch.Place, c.String("rdzv-endpoint")
	host, port := c.String("master-addr"), launch.MasterPort
	if endpoint != "" {
		name, portText, errSplit := net.SplitHostPort(endpoint)
		if host, port = endpoint, cluster.DynamicPort; errSplit == nil {
			host = name
			if port, err = units.IntBetween(1, 65535)(portText); err != nil {
				return failure.Usagef("--rdzv-endpoint: its port: %w", err)
			}
		}
	}
	rank := c.String("node-rank")
	if slurm != nil && slurm.Nodes > 1 && host == "" {
		host, port = slurm.Address(c.Context), cmp.Or(port, slurm.Port())
	}
	if slurm != nil && slurm.Nodes > 1 && endpoint == "" {
		rank = cmp.Or(rank, strconv.Itoa(slurm.NodeRank))
	}
	if endpoint == "" {
		rank = cmp.Or(rank, os.Getenv("JOB_COMPLETION_INDEX"))
	}
	// As in torchrun, c10d gives out the ranks itself. So does any job whose nodes come and go.
	isDynamic := c.String("rdzv-backend") == "c10d" || place.MinNodes < place.MaxNodes || (endpoint != "" && rank == "")
	switch {
	case host == "":
		return failure.Usagef("a job of several nodes needs node 0's address; pass --master-addr or --rdzv-endpoint")
	case isDynamic:
		place.NodeRank = -1
	default:
		if place.NodeRank, err = units.IntBetween(0, place.MaxNodes-1)(cmp.Or(rank, "0")); err != nil {
			return failure.Usagef("--node-rank: %w", err)
		}
	}
	place.Endpoint = net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(cmp.Or(port, cluster.StaticPort)))
	return nil
}

// placeRanks counts this node's ranks and, if asked, chooses their CPUs.
func (in *invocation) placeRanks(c *cli.Context, spec *job.Request) (err error) {
	mode := c.String("numa-binding")
	if spec.Ranks, err = in.node.CountRanks(c.Context, c.String("nproc"), spec.Device, spec.Env); err != nil || mode == "" {
		return err
	} else if mode != hardware.BindNode && mode != hardware.BindExclusive {
		return failure.Usagef("--numa-binding %s: gorun cannot honour it; use node or exclusive", mode)
	}
	device, err := in.node.Device(c.Context, spec.Device, spec.Env)
	if err == nil {
		spec.CPUs, err = device.NearCPUs(mode, spec.Ranks, launcher.AllowedCPUs(), "/sys")
	}
	return err
}

// agreeOn adds what every job's nodes must agree on to the launch's terms.
func agreeOn(launch job.Launch, spec job.Request) {
	launch.Terms["--interposer"] = spec.Interposer.Name + " as " + spec.Interposer.Label
	launch.Terms["--gpu-memory"], launch.Terms["--gpu-compute"] = fmt.Sprint(spec.Limits.MemoryBytes), fmt.Sprint(spec.Limits.ComputePercent)
}
