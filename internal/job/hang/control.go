package hang

// `gorun stacks` reaches a running job through a socket in that gorun's private directory, which only its owner
// can enter. gorun greets a client with its Job. A client that then sends a byte gets the snapshots. Both are JSON.

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job/stacks"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

const (
	// controlSocket has the protocol's version in its name.
	controlSocket = "stacks.v1.sock"

	greetingTimeout = 2 * time.Second
	// reportTimeout leaves time for another report that is under way.
	reportTimeout = 3 * answerTimeout
)

// Job identifies a running job.
type Job struct {
	Name  string `json:"name"`
	PID   int    `json:"pid"` // gorun's
	Ranks int    `json:"world_size"`
	// ID is the same for the nodes of one job, several of which may be on this machine.
	ID string `json:"id"`
}

func (j Job) String() string {
	return fmt.Sprintf("%s (pid %d, %s)", j.Name, j.PID, units.Count(j.Ranks, "rank"))
}

// serveControl answers clients until ctx ends. A job runs on without the socket, on a file system that has none.
func (w *Watcher) serveControl(ctx context.Context) {
	listener, err := net.Listen("unix", filepath.Join(w.config.Dir, controlSocket))
	if err != nil {
		return
	}
	defer listener.Close()

	context.AfterFunc(ctx, func() { listener.Close() })

	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}

		w.background.Go(func() { w.serveClient(ctx, conn) })
	}
}

func (w *Watcher) serveClient(ctx context.Context, conn net.Conn) {
	defer conn.Close()

	disarm := context.AfterFunc(ctx, func() { conn.Close() })
	defer disarm()

	messages := json.NewEncoder(conn)

	if conn.SetDeadline(time.Now().Add(reportTimeout)) != nil || messages.Encode(w.config.Job) != nil {
		return
	}

	if _, err := conn.Read(make([]byte, 1)); err == nil {
		_ = messages.Encode(w.gather(ctx, everyRank)) // the client has gone
	}
}

// Ask returns a report on a job of this machine, by its name or by gorun's PID. If only one job is running, the name
// may be empty.
func Ask(ctx context.Context, name string) (Job, stacks.Report, error) {
	clients, silent := connectToJobs()

	for _, client := range clients {
		defer client.conn.Close()
	}

	chosen, err := choose(clients, name)
	if err != nil && silent > 0 {
		err = fmt.Errorf("%w (%s did not answer, and may be suspended)", err, units.Count(silent, "gorun"))
	}

	if err != nil {
		return Job{}, stacks.Report{}, err
	}

	ranks, err := chosen.snapshots(ctx)
	if ctx.Err() != nil {
		return Job{}, stacks.Report{}, context.Cause(ctx)
	}

	if err != nil {
		return Job{}, stacks.Report{}, fmt.Errorf("%s gave no stacks; it may have just ended: %w", chosen.job, err)
	}

	return chosen.job, stacks.NewReport(ranks), nil
}

func choose(clients []*controlClient, name string) (*controlClient, error) {
	var (
		matches []*controlClient
		running []string
	)

	for _, client := range clients {
		job := client.job
		running = append(running, job.String())

		isNamed := name == "" || name == job.Name || name == strconv.Itoa(job.PID)
		isListed := slices.ContainsFunc(matches, func(other *controlClient) bool { return other.job.ID == job.ID })

		if isNamed && !isListed {
			matches = append(matches, client)
		}
	}

	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(clients) == 0:
		return nil, failure.Usagef("no job of yours is running here; run this on one of its nodes, " +
			"with the job's TMPDIR and GORUN_TMPDIR")
	case len(matches) == 0:
		return nil, failure.Usagef("no job here is called %q; these are running: %s", name, strings.Join(running, ", "))
	default:
		return nil, failure.Usagef("several jobs are running; give the name or pid of one: %s",
			strings.Join(running, ", "))
	}
}

// controlClient is a connection to a running gorun.
type controlClient struct {
	job      Job
	conn     net.Conn
	messages *json.Decoder
}

// connectToJobs also counts the jobs that took the connection, and did not answer.
func connectToJobs() (clients []*controlClient, silent int) {
	for _, dir := range launcher.ScratchDirs() {
		conn, err := dialControl(dir)
		if err != nil {
			continue // it runs no job, or is gone
		}

		client := &controlClient{conn: conn, messages: json.NewDecoder(conn)}

		if conn.SetDeadline(time.Now().Add(greetingTimeout)) != nil || client.messages.Decode(&client.job) != nil {
			conn.Close()

			silent++

			continue
		}

		clients = append(clients, client)
	}

	return clients, silent
}

func dialControl(dir string) (net.Conn, error) {
	// The directory's own path may be too long for a socket's address.
	handle, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer handle.Close()

	return net.DialTimeout("unix", fmt.Sprintf("/proc/self/fd/%d/%s", handle.Fd(), controlSocket), greetingTimeout)
}

func (c *controlClient) snapshots(ctx context.Context) (ranks []stacks.Rank, err error) {
	disarm := context.AfterFunc(ctx, func() { c.conn.Close() })
	defer disarm()

	if err := c.conn.SetDeadline(time.Now().Add(reportTimeout)); err != nil {
		return nil, err
	}

	if _, err := c.conn.Write([]byte{'\n'}); err != nil {
		return nil, err
	}

	err = c.messages.Decode(&ranks)

	return ranks, err
}
