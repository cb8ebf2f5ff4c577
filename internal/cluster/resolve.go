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
	ByTopology bool   // --rank-order topology

	// HasOwnNodeRank says that NodeRank is from the command line, and not from an operator's PET_NODE_RANK.
	HasOwnNodeRank bool
	// Assigned is set on a node that another gorun has started.
	Assigned *Assignment
}

// Resolution is a request with every gap filled.
type Resolution struct {
	Place Place
	// MasterAddr and MasterPort, if not zero, are what ranks are told in place of the rendezvous's choice.
	MasterAddr string
	MasterPort int
	Warnings   []string
}

// Resolve finds this node's place from the request and, through getenv, from the scheduler.
func Resolve(ctx context.Context, request Request, getenv func(string) string) (Resolution, error) {
	if request.Assigned != nil {
		return resolveAssigned(request)
	}

	if request.Standalone {
		// As in torchrun, this overrides the rendezvous that other flags or variables describe.
		request.Backend = dynamicBackend
		request.Endpoint = ""
		getenv = func(string) string { return "" }
	}

	if err := checkBackend(request.Backend); err != nil {
		return Resolution{}, err
	}

	place := Place{TokenFile: request.TokenFile, JoinTimeout: DefaultJoinTimeout, LastCall: DefaultLastCall}

	warnings, err := applyRendezvousConf(&place, request.Conf)
	if err != nil {
		return Resolution{}, err
	}

	slurm, err := readSlurm(getenv)
	if err != nil {
		return Resolution{}, err
	}

	place.MinNodes, place.MaxNodes, err = countNodes(request, slurm)
	if err != nil {
		return Resolution{}, err
	}

	if slurm.allocatedNodes > place.MaxNodes {
		warnings = append(warnings, fmt.Sprintf("Slurm allocated %d nodes, and this job uses %d; "+
			"start it as `srun --ntasks-per-node=1 gorun ...` to use all", slurm.allocatedNodes, place.MaxNodes))
	}

	resolved := Resolution{Place: place, Warnings: warnings}

	if place.MaxNodes == 1 {
		err = resolved.placeAlone(request)

		return resolved, err
	}

	err = resolved.placeAmongNodes(ctx, request, slurm, schedulerRank(slurm, getenv))

	if request.ByTopology {
		resolved.orderByTopology(request, getenv)
	}

	return resolved, err
}

// placeAlone completes the resolution for a job of one node, which needs no rendezvous.
func (r *Resolution) placeAlone(request Request) error {
	host, port := request.MasterAddr, request.MasterPort

	// torchrun's c10d ignores the node's rank. Its static backend gives the ranks the endpoint.
	if request.Backend != dynamicBackend {
		if _, err := parseNodeRank(request.NodeRank, 1); err != nil {
			return err
		}

		if endpointHost, endpointPort, err := parseEndpoint(request.Endpoint, 0); err == nil && endpointPort != 0 {
			host = cmp.Or(host, endpointHost)
			port = cmp.Or(port, endpointPort)
		}
	}

	r.MasterAddr = withoutBrackets(cmp.Or(request.LocalAddr, host))
	r.MasterPort = port

	return nil
}

// placeAmongNodes completes the resolution for a job of several nodes.
func (r *Resolution) placeAmongNodes(ctx context.Context, request Request, slurm slurmJob, givenRank string) error {
	host, port, err := findEndpoint(ctx, request, slurm)
	if err != nil {
		return err
	}

	if host == "" {
		// torchrun's default is this machine. Without a flag that shows the intent, it is a mistake.
		if request.NodeRank == "" && request.Backend != dynamicBackend {
			return failure.Usagef(
				"a job of several nodes needs node 0's address; pass --master-addr or --rdzv-endpoint")
		}

		host = "127.0.0.1"
		r.Warnings = append(r.Warnings,
			"without --master-addr or --rdzv-endpoint, only nodes on this machine can join the job")
	}

	r.Place.Endpoint = net.JoinHostPort(withoutBrackets(host), strconv.Itoa(port))

	r.Place.NodeRank, err = findNodeRank(request, r.Place, givenRank)
	if err != nil {
		return err
	}

	// torchrun's static backend gives the ranks this port. An elastic job must keep it open for new
	// nodes, and c10d's endpoint must stay bound, or the next node to start there would host too.
	isStatic := request.Endpoint == "" || r.Place.NodeRank != AnyRank
	r.Place.LendsPort = isStatic && r.Place.MinNodes == r.Place.MaxNodes

	if r.Place.NodeRank == 0 {
		r.MasterAddr = withoutBrackets(request.LocalAddr)
	}

	return nil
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
	case request.Standalone, fewest == 1 && asksForAnyPort(request.Endpoint):
		return 1, 1, nil
	}

	return fewest, most, nil
}

// findEndpoint returns where the nodes meet. The host is empty if nothing names one.
func findEndpoint(ctx context.Context, request Request, slurm slurmJob) (host string, port int, err error) {
	host, port = request.MasterAddr, request.MasterPort

	if request.Endpoint != "" {
		host, port, err = parseEndpoint(request.Endpoint, DynamicPort)
		if err != nil {
			return "", 0, err
		}

		if port == 0 {
			return "", 0, failure.Usagef("--rdzv-endpoint: other nodes cannot find port 0; name a port")
		}
	}

	if host == "" && slurm.stepNodes > 1 {
		host = slurm.firstAddress(ctx)
		port = cmp.Or(port, slurm.port())
	}

	return host, cmp.Or(port, StaticPort), nil
}

// parseEndpoint reads HOST[:PORT]. Port 0 means any free port.
func parseEndpoint(endpoint string, defaultPort int) (host string, port int, err error) {
	endpoint = strings.TrimSpace(endpoint)

	host, portText, err := net.SplitHostPort(endpoint)
	if err != nil {
		return endpoint, defaultPort, nil
	}

	port, err = units.IntBetween(0, MaxPort)(portText)
	if err != nil {
		return "", 0, failure.Usagef("--rdzv-endpoint: its port: %w", err)
	}

	return host, port, nil
}

// asksForAnyPort reports an endpoint such as localhost:0, which no other node could find.
func asksForAnyPort(endpoint string) bool {
	_, port, err := parseEndpoint(endpoint, DynamicPort)

	return err == nil && port == 0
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
	mustKeepOwnRank := request.ByTopology && request.HasOwnNodeRank
	isLeftToBackend := request.Backend == dynamicBackend && !mustKeepOwnRank

	if isLeftToBackend || isElastic || hasOnlyEndpoint {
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
