package stacks

// An agent is a thread inside a rank's process: gorun_hooks/stacks.py in Python, and stacks.go in the Go SDK. It
// connects to gorun when the process starts, and speaks in lines:
//
//	agent: a greeting, in JSON
//	gorun: the number of a request
//	agent: a reply with its stacks and counters, in JSON
//	agent: a last reply with its process groups, apart because the flight recorder may itself be stuck
//
// Any line that is not JSON is from faulthandler, which writes to the same connection. The connection closes on exec,
// so a process that is listed here still has its agent.

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	agentVersion = 1
	maxLineBytes = 8 << 20
	// maxUnreadLines holds the longest dump of faulthandler, which has 100 frames for each of 100 threads.
	maxUnreadLines = 10_500
)

// greeting is an agent's first message.
type greeting struct {
	Version  int    `json:"version"`
	Language string `json:"language"` // "python" or "go"
	OwnPID   int    `json:"pid"`

	// The rest are for faulthandler.
	Signal      syscall.Signal `json:"signal"`       // that it is registered for, or 0
	AgentThread int            `json:"agent_thread"` // the kernel's ID
	MainThread  uint64         `json:"main_thread"`  // Python's ID
	Descriptor  int            `json:"descriptor"`   // that it writes to
	Inode       uint64         `json:"inode"`        // of that socket
}

type reply struct {
	Request       int               `json:"request"`
	Threads       []Thread          `json:"threads"`
	Counters      map[string]uint64 `json:"counters"`
	ProcessGroups []ProcessGroup    `json:"process_groups"`
	IsLast        bool              `json:"last"`
}

// Agents holds the connections of the agents in one job's processes. A nil *Agents has none.
type Agents struct {
	listener *net.UnixListener

	mu     sync.Mutex
	byPID  map[int]*agent
	closed bool
}

// ListenForAgents accepts agents on a new socket, which must be in a private directory.
func ListenForAgents(path string) (*Agents, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		return nil, fmt.Errorf("listening for the ranks' stacks: %w", err)
	}

	agents := &Agents{listener: listener, byPID: map[int]*agent{}}

	go func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				return
			}

			go agents.serve(conn)
		}
	}()

	return agents, nil
}

// Close ends every connection.
func (a *Agents) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()

	a.closed = true

	for _, agent := range a.byPID {
		agent.conn.Close()
	}

	return a.listener.Close()
}

// of returns a process's agent, or nil.
func (a *Agents) of(pid int) *agent {
	if a == nil {
		return nil
	}

	a.mu.Lock()
	defer a.mu.Unlock()

	return a.byPID[pid]
}

func (a *Agents) serve(conn *net.UnixConn) {
	defer conn.Close()

	peer := &agent{conn: conn, arrived: make(chan struct{}, 1)}

	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, maxLineBytes)

	hasGreeted := lines.Scan() && json.Unmarshal(lines.Bytes(), &peer.greeting) == nil
	peer.pid = cmp.Or(peerPID(conn), peer.OwnPID)

	if !hasGreeted || peer.Version != agentVersion || !a.add(peer) {
		return
	}
	defer a.remove(peer)

	for lines.Scan() {
		peer.receive(lines.Text())
	}
}

func (a *Agents) add(peer *agent) bool {
	a.mu.Lock()
	defer a.mu.Unlock()

	a.byPID[peer.pid] = peer

	return !a.closed
}

func (a *Agents) remove(peer *agent) {
	a.mu.Lock()
	defer a.mu.Unlock()

	// After an exec, the same process may have connected anew.
	if a.byPID[peer.pid] == peer {
		delete(a.byPID, peer.pid)
	}
}

// peerPID asks the kernel, because a process in a PID namespace of its own knows itself by another number.
// It returns 0 if a sandbox gives no answer, or gives our own PID.
func peerPID(conn *net.UnixConn) (pid int) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0
	}

	_ = raw.Control(func(fd uintptr) { // a failure leaves 0
		credentials, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		if err == nil && int(credentials.Pid) != os.Getpid() {
			pid = int(credentials.Pid)
		}
	})

	return pid
}

// agent is the connection to one agent. It takes one request at a time.
type agent struct {
	greeting
	conn *net.UnixConn
	pid  int

	arrived chan struct{} // signals a change in the fields below

	mu      sync.Mutex
	request int
	answer  reply    // the replies to the current request, merged
	dump    []string // faulthandler's lines since that request
}

func (a *agent) receive(line string) {
	a.mu.Lock()
	defer a.mu.Unlock()

	var part reply

	switch {
	case !strings.HasPrefix(line, "{"):
		if len(a.dump) < maxUnreadLines {
			a.dump = append(a.dump, line)
		}
	case json.Unmarshal([]byte(line), &part) != nil || part.Request != a.request:
		return
	case part.IsLast:
		a.answer.ProcessGroups = part.ProcessGroups
		a.answer.IsLast = true
	default:
		a.answer = part
	}

	select {
	case a.arrived <- struct{}{}:
	default:
	}
}

// begin forgets what has come so far, and returns the number of a new request.
func (a *agent) begin() int {
	a.mu.Lock()
	defer a.mu.Unlock()

	a.request++
	a.answer = reply{}
	a.dump = nil

	return a.request
}

func (a *agent) received() (reply, []string) {
	a.mu.Lock()
	defer a.mu.Unlock()

	return a.answer, a.dump
}

// await waits until the condition holds, and reports whether it did so in time.
func (a *agent) await(ctx context.Context, timeout time.Duration, holds func(reply, []string) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	for !holds(a.received()) {
		select {
		case <-a.arrived:
		case <-ctx.Done():
			return false
		}
	}

	return true
}

// ask fills in the process's stacks, and whatever else the agent has. It leaves them empty if nothing comes.
func (a *agent) ask(ctx context.Context, process *Process) {
	_ = a.conn.SetWriteDeadline(time.Now().Add(agentTimeout)) // the write then fails too

	if _, err := fmt.Fprintln(a.conn, a.begin()); err != nil {
		return
	}

	hasStacks := func(answer reply, _ []string) bool { return answer.Request != 0 }

	// The agent is safe at any moment. faulthandler reads other threads' frames without a lock, which is safe only
	// while no Python code runs. So it comes second.
	if !a.await(ctx, agentTimeout, hasStacks) {
		process.Threads = a.dumpWithFaulthandler(ctx, a.AgentThread, func() {})

		if !hasStacks(a.received()) {
			process.HoldsGIL = len(process.Threads) > 0

			return
		}
	}

	a.await(ctx, flightRecorderTimeout, func(answer reply, _ []string) bool { return answer.IsLast })

	answer, _ := a.received()
	process.Threads = answer.Threads
	process.Counters = answer.Counters
	process.ProcessGroups = answer.ProcessGroups

	classify := classifyPython
	if a.Language == "go" {
		classify = classifyGo
	}

	for i, thread := range process.Threads {
		process.Threads[i].Frames = classify(thread.Frames)
	}
}
