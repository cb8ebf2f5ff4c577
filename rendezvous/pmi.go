package rendezvous

import (
	"bufio"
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
	maxPMILine = 64 << 10
	// pmiBarrierTimeout bounds the wait for other nodes, whose ranks may do much before MPI_Init.
	pmiBarrierTimeout = time.Hour
)

// PMI serves version 1 of the process management interface, through which MPICH and its relatives
// find one another, to the ranks of one node.
type PMI struct {
	worldSize, localSize int
	// Required makes it an error for a rank never to speak, for a program known to use MPI.
	Required bool

	nodes *Client // among the nodes; nil if there is only this one

	mu      sync.Mutex
	values  map[string]string
	fresh   map[string]string // put here since the last barrier
	barrier *pmiBarrier
	gone    error // a rank can come to no more barriers
}

type pmiBarrier struct {
	arrived int
	done    chan struct{}
	err     error
}

// AbortError is a rank's call to MPI_Abort.
type AbortError struct{ Code int }

func (e *AbortError) Error() string { return fmt.Sprintf("called MPI_Abort with code %d", e.Code) }

// ErrNotFinalized is a rank that began MPI and left without ending it.
var ErrNotFinalized = errors.New("ended without calling MPI_Finalize")

// NewPMI returns the server for one node of a round.
func NewPMI(round Round, nodes *Client) *PMI {
	p := &PMI{localSize: round.NodeSizes[round.Node], nodes: nodes, fresh: map[string]string{}}
	mapping := "(vector"
	for first, last := 0, 0; first < len(round.NodeSizes); first = last {
		for last = first; last < len(round.NodeSizes) && round.NodeSizes[last] == round.NodeSizes[first]; last++ {
			p.worldSize += round.NodeSizes[last]
		}
		mapping += fmt.Sprintf(",(%d,%d,%d)", first, last-first, round.NodeSizes[first])
	}
	p.values = map[string]string{"PMI_process_mapping": mapping + ")"}
	return p
}

// parsePMI reads "key=value key=value". The field "value" runs to the end of the line.
func parsePMI(line string) map[string]string {
	fields := map[string]string{}
	line, value, hasValue := strings.Cut(line, " value=")
	for _, field := range strings.Fields(line) {
		key, text, _ := strings.Cut(field, "=")
		fields[key] = text
	}
	if hasValue {
		fields["value"] = value
	}
	return fields
}

// Serve answers one rank until its connection ends.
func (p *PMI) Serve(ctx context.Context, rank int, conn io.ReadWriter) error {
	lines := bufio.NewScanner(conn)
	lines.Buffer(make([]byte, 64), maxPMILine)
	begun, spoke := false, false
	defer p.leave(fmt.Errorf("waited in MPI for rank %d, which has ended", rank))
	for lines.Scan() {
		fields := parsePMI(lines.Text())
		if !begun && fields["cmd"] != "init" {
			continue // not MPI: a script's own use of the descriptor
		}
		begun, spoke = fields["cmd"] != "finalize", true
		reply, err := p.answer(ctx, fields)
		if err != nil {
			return err
		}
		if _, err := io.WriteString(conn, "cmd="+reply+"\n"); err != nil {
			break
		}
	}
	if begun {
		return ErrNotFinalized
	} else if p.Required && !spoke {
		return errors.New("never joined the MPI job, so each rank ran alone; this Open MPI needs PMIx: start it with its own mpirun")
	}
	return nil
}

func (p *PMI) answer(ctx context.Context, fields map[string]string) (string, error) {
	switch fields["cmd"] {
	case "init":
		if fields["pmi_version"] != "1" {
			return "", fmt.Errorf("speaks PMI version %.20s, and gorun speaks 1; use an MPI built for PMI-1, such as MPICH's default", fields["pmi_version"])
		}
		return "response_to_init pmi_version=1 pmi_subversion=1 rc=0", nil
	case "get_maxes":
		return "maxes kvsname_max=256 keylen_max=64 vallen_max=1024", nil
	case "get_appnum":
		return "appnum appnum=0", nil
	case "get_my_kvsname":
		return "my_kvsname kvsname=gorun", nil
	case "get_universe_size":
		return "universe_size size=" + strconv.Itoa(p.worldSize), nil
	case "put", "get":
		return p.access(fields), nil
	case "barrier_in":
		return "barrier_out", p.meet(ctx)
	case "finalize":
		return "finalize_ack", nil
	case "abort":
		code, _ := strconv.Atoi(fields["exitcode"])
		return "", &AbortError{code}
	}
	return "", fmt.Errorf("asked for PMI's %.40q, which gorun does not offer (spawning and name services are among those)", fields["cmd"]+fields["mcmd"])
}

func (p *PMI) access(fields map[string]string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if key := fields["key"]; fields["cmd"] == "put" {
		p.values[key], p.fresh[key] = fields["value"], fields["value"]
		return "put_result rc=0 msg=success"
	} else if value, found := p.values[key]; found {
		return "get_result rc=0 msg=success value=" + value
	}
	return "get_result rc=-1 msg=key_not_found value=unknown"
}

func (p *PMI) leave(reason error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.gone == nil {
		p.gone = reason
	}
	if b := p.barrier; b != nil {
		p.barrier, b.err = nil, p.gone
		close(b.done)
	}
}

// meet is the barrier. The last rank here to arrive exchanges what was put with the other nodes.
func (p *PMI) meet(ctx context.Context) error {
	p.mu.Lock()
	if p.gone != nil {
		defer p.mu.Unlock()
		return p.gone
	}
	if p.barrier == nil {
		p.barrier = &pmiBarrier{done: make(chan struct{})}
	}
	b, fresh := p.barrier, p.fresh
	b.arrived++
	isLast := b.arrived == p.localSize
	if isLast {
		p.barrier, p.fresh = nil, map[string]string{}
	}
	p.mu.Unlock()
	if isLast {
		b.err = p.exchange(ctx, fresh)
		close(b.done)
	}
	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (p *PMI) exchange(ctx context.Context, fresh map[string]string) error {
	if p.nodes == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, pmiBarrierTimeout)
	defer cancel()
	own, err := json.Marshal(fresh)
	if err != nil {
		return err
	}
	all, err := p.nodes.AllGather(ctx, "pmi", own)
	if err != nil {
		return fmt.Errorf("waited in MPI for other nodes: %w", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, encoded := range all {
		var theirs map[string]string
		if err := json.Unmarshal(encoded, &theirs); err != nil {
			return err
		}
		maps.Copy(p.values, theirs)
	}
	return nil
}
