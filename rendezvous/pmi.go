package rendezvous

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	initialPMIBuffer = 64 // small, since there is one for each rank and most never speak
	maxPMILine       = 64 << 10
	// pmiBarrierTimeout bounds the wait for other nodes, whose ranks may do much before MPI_Init.
	pmiBarrierTimeout = time.Hour
)

// ErrNotFinalized is a rank that initialised MPI and ended without finalising it.
var ErrNotFinalized = errors.New("ended without calling MPI_Finalize")

// ErrNeverJoined is a rank that ended without having used PMI, although [PMI.Required] was set.
var ErrNeverJoined = errors.New("never joined the MPI job: it did not call MPI_Init, or it ran as a job of its own")

// AbortError is a rank's call to MPI_Abort.
type AbortError struct{ Code int }

func (e *AbortError) Error() string { return fmt.Sprintf("called MPI_Abort with code %d", e.Code) }

// Status returns the code as exit would cut it.
func (e *AbortError) Status() int { return e.Code & 0xff }

// PMI serves PMI-1, the process management interface, to the ranks of one node. MPICH and its relatives
// find one another through it: each rank puts its address under a key, waits at a barrier, and gets the
// others'. A request is one line of text, and so is its reply.
type PMI struct {
	// JobName must be the same on every node, and differ from that of any other job or attempt, because MPICH 5 names
	// its shared memory by it. It has no blanks.
	JobName string
	// Required makes it an error for a rank never to use PMI. Set it for a program that is known to use MPI.
	Required bool
	// Connect, if not nil, supplies the client for the other nodes when a rank first needs it. A program
	// that does not use MPI then costs the store no connection.
	Connect func(context.Context) (*Client, error)
	// AppNumber, if not nil, gives a rank's MPI_APPNUM: which of the job's programs it runs, from 0.
	AppNumber func(rank int) int

	worldSize int
	localSize int

	connecting sync.Mutex
	nodes      *Client // has one rank for each node; nil if there is only this node

	mu        sync.Mutex
	values    map[string]string
	unshared  map[string]string // put on this node since the last barrier
	barrier   *pmiBarrier       // the one that ranks are waiting at, if any
	rankEnded error             // set once a rank has ended, after which no barrier can complete
}

type pmiBarrier struct {
	arrived int
	done    chan struct{}
	err     error // valid once done is closed
}

// NewPMI returns the server for one node of a round. nodes is a client whose ranks are the round's
// nodes, or nil if there is only one.
func NewPMI(round Round, nodes *Client) *PMI {
	p := &PMI{
		localSize: round.NodeSizes[round.Node],
		nodes:     nodes,
		values:    map[string]string{"PMI_process_mapping": processMapping(round.NodeSizes)},
		unshared:  map[string]string{},
	}

	for _, size := range round.NodeSizes {
		p.worldSize += size
	}

	return p
}

// processMapping tells MPICH which ranks share a node. Each run of nodes of one size is written as
// (first node, nodes, ranks on each), so sizes 4, 4 and 1 become "(vector,(0,2,4),(2,1,1))".
func processMapping(nodeSizes []int) string {
	mapping := "(vector"

	for first := 0; first < len(nodeSizes); {
		end := first + 1
		for end < len(nodeSizes) && nodeSizes[end] == nodeSizes[first] {
			end++
		}

		mapping += fmt.Sprintf(",(%d,%d,%d)", first, end-first, nodeSizes[first])
		first = end
	}

	return mapping + ")"
}

// Serve answers one rank until its connection ends. An error reads as a sentence about the rank, without
// the subject: "ended without calling MPI_Finalize".
func (p *PMI) Serve(ctx context.Context, rank int, conn io.ReadWriter) error {
	defer p.failBarriers(fmt.Errorf("waited in MPI for rank %d, which has ended", rank))

	lines := bufio.NewScanner(conn)
	lines.Buffer(make([]byte, initialPMIBuffer), maxPMILine)

	everInitialized := false
	initialized := false

	for lines.Scan() {
		fields := parsePMI(lines.Text())
		if !initialized && fields["cmd"] != "init" {
			continue // not MPI, but a script's own use of the descriptor
		}

		everInitialized = true
		initialized = fields["cmd"] != "finalize"

		reply, err := p.answer(ctx, rank, fields)
		if err != nil {
			return err
		}

		if _, err := io.WriteString(conn, "cmd="+reply+"\n"); err != nil {
			break
		}
	}

	switch {
	case initialized:
		return ErrNotFinalized
	case p.Required && !everInitialized:
		return ErrNeverJoined
	default:
		return nil
	}
}

// parsePMI reads "key=value key=value". The field named "value" runs to the end of the line.
func parsePMI(line string) map[string]string {
	fields := map[string]string{}
	line, value, hasValue := strings.Cut(line, " value=")

	for field := range strings.FieldsSeq(line) {
		name, text, _ := strings.Cut(field, "=")
		fields[name] = text
	}

	if hasValue {
		fields["value"] = value
	}

	return fields
}

// answer returns the reply to a request, without its leading "cmd=".
func (p *PMI) answer(ctx context.Context, rank int, fields map[string]string) (string, error) {
	switch fields["cmd"] {
	case "init":
		if version := fields["pmi_version"]; version != "1" {
			return "", fmt.Errorf("speaks PMI version %.20s, and gorun speaks 1; "+
				"use an MPI built for PMI-1, such as MPICH's default", version)
		}

		return "response_to_init pmi_version=1 pmi_subversion=1 rc=0", nil
	case "get_maxes":
		return "maxes kvsname_max=256 keylen_max=64 vallen_max=1024", nil
	case "get_appnum":
		return "appnum appnum=" + strconv.Itoa(p.appNumberOf(rank)), nil
	case "get_my_kvsname":
		return "my_kvsname kvsname=" + cmp.Or(p.JobName, "gorun"), nil
	case "get_universe_size":
		return "universe_size size=" + strconv.Itoa(p.worldSize), nil
	case "put":
		return p.put(fields["key"], fields["value"]), nil
	case "get":
		return p.get(fields["key"]), nil
	case "barrier_in":
		return "barrier_out", p.waitAtBarrier(ctx)
	case "publish_name":
		return p.publish(ctx, fields["service"], fields["port"])
	case "lookup_name":
		return p.lookUp(ctx, fields["service"])
	case "unpublish_name":
		return p.unpublish(ctx, fields["service"])
	case "finalize":
		return "finalize_ack", nil
	case "abort":
		code, _ := strconv.Atoi(fields["exitcode"])

		return "", &AbortError{Code: code}
	default:
		return "", fmt.Errorf("asked for PMI's %.40q, which gorun does not offer "+
			"(spawning is among those)", fields["cmd"]+fields["mcmd"])
	}
}

func (p *PMI) appNumberOf(rank int) int {
	if p.AppNumber == nil {
		return 0
	}

	return p.AppNumber(rank)
}

func (p *PMI) put(key, value string) string {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.values[key] = value
	p.unshared[key] = value

	return "put_result rc=0 msg=success"
}

func (p *PMI) get(key string) string {
	p.mu.Lock()
	defer p.mu.Unlock()

	value, found := p.values[key]
	if !found {
		return "get_result rc=-1 msg=key_not_found value=unknown"
	}

	return "get_result rc=0 msg=success value=" + value
}

// failBarriers makes the current barrier, and every later one, fail because a rank has ended.
func (p *PMI) failBarriers(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if p.rankEnded == nil {
		p.rankEnded = reason
	}

	if p.barrier != nil {
		p.barrier.err = p.rankEnded
		close(p.barrier.done)
		p.barrier = nil
	}
}

// waitAtBarrier waits for every rank of the job. The last on this node to arrive exchanges what was put
// here with the other nodes.
func (p *PMI) waitAtBarrier(ctx context.Context) error {
	barrier, toShare, err := p.arrive()
	if err != nil {
		return err
	}

	if toShare != nil {
		barrier.err = p.exchange(ctx, toShare)
		close(barrier.done)
	}

	select {
	case <-barrier.done:
		return barrier.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// arrive counts a rank at the barrier. toShare is nil for every rank but the last on this node.
func (p *PMI) arrive() (barrier *pmiBarrier, toShare map[string]string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()

	if p.rankEnded != nil {
		return nil, nil, p.rankEnded
	}

	if p.barrier == nil {
		p.barrier = &pmiBarrier{done: make(chan struct{})}
	}

	barrier = p.barrier
	barrier.arrived++

	if barrier.arrived == p.localSize {
		toShare = p.unshared
		p.unshared = map[string]string{}
		p.barrier = nil
	}

	return barrier, toShare, nil
}

// otherNodes returns the client for the other nodes, or nil if there are none.
func (p *PMI) otherNodes(ctx context.Context) (*Client, error) {
	p.connecting.Lock()
	defer p.connecting.Unlock()

	if p.nodes == nil && p.Connect != nil {
		nodes, err := p.Connect(ctx)
		if err != nil {
			return nil, fmt.Errorf("could not reach the other nodes for MPI: %w", err)
		}

		p.nodes = nodes
	}

	return p.nodes, nil
}

// exchange sends this node's new values to the other nodes, and takes in theirs.
func (p *PMI) exchange(ctx context.Context, ours map[string]string) error {
	nodes, err := p.otherNodes(ctx)
	if nodes == nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, pmiBarrierTimeout)
	defer cancel()

	encoded, err := json.Marshal(ours)
	if err != nil {
		return err
	}

	gathered, err := nodes.AllGather(ctx, "pmi", encoded)
	if err != nil {
		return fmt.Errorf("waited in MPI for other nodes: %w", err)
	}

	p.mu.Lock()
	defer p.mu.Unlock()

	for _, encoded := range gathered {
		var theirs map[string]string
		if err := json.Unmarshal(encoded, &theirs); err != nil {
			return err
		}

		maps.Copy(p.values, theirs)
	}

	return nil
}
