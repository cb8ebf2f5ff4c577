package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/units"
)

// MaxPort is the highest TCP port.
const MaxPort = 65535

const maxNodes = 1 << 16

// The values of --rdzv-backend. Both use gorun's own rendezvous.
const (
	staticBackend  = "static" // the user or the scheduler numbers the nodes
	dynamicBackend = "c10d"   // the rendezvous numbers them
)

// Request is what the user said about the job's nodes, in torchrun's flags. A zero field was not given.
type Request struct {
	Nodes      string // --nnodes: N or MIN:MAX
	NodeRank   string // --node-rank
	MasterAddr string // --master-addr
	MasterPort int    // --master-port
	LocalAddr  string // --local-addr
	Endpoint   string // --rdzv-endpoint: HOST[:PORT]
	Backend    string // --rdzv-backend
	Conf       string // --rdzv-conf: KEY=VALUE,...
	Standalone bool   // --standalone
	TokenFile  string // --token-file
}

// Resolution is a request with every gap filled.
type Resolution struct {
	Place Place
	// MasterAddr, if not empty, is what ranks are told in place of the address that the rendezvous finds.
	MasterAddr string
	Warnings   []string
}

// Resolve finds this node's place from the request and, through getenv, from the scheduler.
func Resolve(ctx context.Context, request Request, getenv func(string) string) (Resolution, error) {
	if err := checkBackend(request.Backend); err != nil {
		return Resolution{}, err
	}

	place := Place{TokenFile: request.TokenFile, JoinTimeout: DefaultJoinTimeout, LastCall: DefaultLastCall}
	if err := applyRendezvousConf(&place, request.Conf); err != nil {
		return Resolution{}, err
	}

	var (
		slurm slurmJob
		err   error
	)
	if !request.Standalone {
		if slurm, err = readSlurm(getenv); err != nil {
			return Resolution{}, err
		}
	}

	place.MinNodes, place.MaxNodes, err = countNodes(request, slurm)
	if err != nil {
		return Resolution{}, err
	}

	resolved := Resolution{Place: place}
	if slurm.allocatedNodes > place.MaxNodes {
		resolved.Warnings = append(resolved.Warnings, fmt.Sprintf(
			"Slurm allocated %d nodes, and this job uses %d; "+
				"start it as `srun --ntasks-per-node=1 gorun ...` to use all",
			slurm.allocatedNodes, place.MaxNodes))
	}

	if place.MaxNodes == 1 {
		resolved.MasterAddr = withoutBrackets(cmp.Or(request.LocalAddr, request.MasterAddr))
		_, err = parseNodeRank(request.NodeRank, 1)

		return resolved, err
	}

	resolved.Place.Endpoint, err = findEndpoint(ctx, request, slurm)
	if err != nil {
		return Resolution{}, err
	}

	resolved.Place.NodeRank, err = findNodeRank(request, place, schedulerRank(slurm, getenv))
	if err != nil {
		return Resolution{}, err
	}

	if resolved.Place.NodeRank == 0 {
		resolved.MasterAddr = withoutBrackets(request.LocalAddr)
	}

	return resolved, nil
}

func checkBackend(backend string) error {
	if backend == "" || backend == staticBackend || backend == dynamicBackend {
		return nil
	}

	return failure.Usagef(
		"--rdzv-backend %s: gorun has its own rendezvous; use c10d, with node 0 as --rdzv-endpoint", backend)
}

// countNodes returns the fewest and the most nodes that the job runs on.
func countNodes(request Request, slurm slurmJob) (fewest, most int, err error) {
	text := cmp.Or(request.Nodes, strconv.Itoa(max(1, slurm.stepNodes)))

	low, high, isRange := strings.Cut(text, ":")
	if !isRange {
		high = low
	}

	fewest, errLow := units.IntBetween(1, maxNodes)(low)
	most, errHigh := units.IntBetween(fewest, maxNodes)(high)

	switch {
	case errLow != nil || errHigh != nil:
		return 0, 0, failure.Usagef("--nnodes %.40s: give N or MIN:MAX, from 1 to %d", text, maxNodes)
	case request.Standalone && fewest > 1:
		return 0, 0, failure.Usagef("--standalone is one node, and --nnodes is %s; give one of them", text)
	case request.Standalone:
		return 1, 1, nil
	}

	return fewest, most, nil
}

// findEndpoint returns the host:port where the nodes meet.
func findEndpoint(ctx context.Context, request Request, slurm slurmJob) (string, error) {
	host, port := request.MasterAddr, request.MasterPort

	if request.Endpoint != "" {
		var err error
		if host, port, err = parseEndpoint(request.Endpoint); err != nil {
			return "", err
		}
	}

	if host == "" && slurm.stepNodes > 1 {
		host = slurm.firstAddress(ctx)
		port = cmp.Or(port, slurm.port())
	}

	if host == "" {
		return "", failure.Usagef(
			"a job of several nodes needs node 0's address; pass --master-addr or --rdzv-endpoint")
	}

	return net.JoinHostPort(withoutBrackets(host), strconv.Itoa(cmp.Or(port, StaticPort))), nil
}

// parseEndpoint reads HOST[:PORT].
func parseEndpoint(endpoint string) (host string, port int, err error) {
	host, portText, err := net.SplitHostPort(endpoint)
	if err != nil {
		return endpoint, DynamicPort, nil
	}

	port, err = units.IntBetween(1, MaxPort)(portText)
	if err != nil {
		return "", 0, failure.Usagef("--rdzv-endpoint: its port: %w", err)
	}

	return host, port, nil
}

// schedulerRank returns the index that Slurm or Kubernetes gave this node, or "".
func schedulerRank(slurm slurmJob, getenv func(string) string) string {
	if slurm.stepNodes > 1 {
		return strconv.Itoa(slurm.nodeRank)
	}

	// An indexed Job sets this in each of its pods. It says neither how many there are, nor where.
	return getenv("JOB_COMPLETION_INDEX")
}

// findNodeRank returns this node's index, or [AnyRank] if the rendezvous is to number the nodes.
func findNodeRank(request Request, place Place, fromScheduler string) (int, error) {
	// As in torchrun, c10d numbers the nodes itself. So must any job whose nodes come and go.
	isElastic := place.MinNodes < place.MaxNodes
	hasOnlyEndpoint := request.Endpoint != "" && request.NodeRank == ""

	if request.Backend == dynamicBackend || isElastic || hasOnlyEndpoint {
		return AnyRank, nil
	}

	return parseNodeRank(cmp.Or(request.NodeRank, fromScheduler), place.MaxNodes)
}

func parseNodeRank(text string, nodes int) (int, error) {
	rank, err := units.IntBetween(0, nodes-1)(cmp.Or(text, "0"))
	if err != nil {
		return 0, failure.Usagef("--node-rank: %w", err)
	}

	return rank, nil
}

// withoutBrackets writes an IPv6 address as MASTER_ADDR needs it.
func withoutBrackets(host string) string {
	return strings.Trim(host, "[]")
}
