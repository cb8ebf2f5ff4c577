package remote

// This file connects to all of a job's hosts.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorun/gorun/failure"
)

const (
	// maxDialling bounds the key exchanges that run at once, so that each host's time limit stays fair.
	maxDialling = 64
	// answerTimeout is how long a host has for its login, and for starting gorun.
	answerTimeout = 30 * time.Second
	// slowAnswerNotice is when the user is told which hosts have not answered yet.
	slowAnswerNotice = 3 * time.Second
	// moreFailuresDelay is how long the first failure waits for others, so that they can be mended together.
	moreFailuresDelay = 250 * time.Millisecond
	maxNamed          = 4
)

// dialResult is what became of the host with this index.
type dialResult struct {
	index int
	conn  *connection
	err   error
}

// connect starts an agent on every host. The connections last until open ends. ctx only ends the wait for them.
// shells counts the remote shells that may still be running.
func (j Job) connect(ctx, open context.Context, shells *sync.WaitGroup) ([]*connection, error) {
	results := make(chan dialResult, len(j.Hosts))
	turns := make(chan struct{}, maxDialling)

	for i, host := range j.Hosts {
		command, err := agentCommand(j.RemoteShell, host.Name)
		if err != nil {
			return nil, err
		}

		shells.Go(func() {
			turns <- struct{}{}
			conn, err := dial(open, host, command, max(answerTimeout, j.AnswerTimeout))
			<-turns

			results <- dialResult{i, conn, err}

			if conn != nil {
				<-conn.sshDone
			}
		})
	}

	conns := make([]*connection, len(j.Hosts))
	errs := make([]error, len(j.Hosts))
	notice := time.After(slowAnswerNotice)

	var giveUp <-chan time.Time

	for waiting := len(j.Hosts); waiting > 0; {
		select {
		case result := <-results:
			waiting--
			conns[result.index] = result.conn
			errs[result.index] = result.err

			if result.err != nil && giveUp == nil {
				giveUp = time.After(moreFailuresDelay)
			}
		case <-notice:
			j.Say("waiting for " + nameSome(j.hostsWithout(conns)) + " to answer")
		case <-giveUp:
			waiting = 0
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}

	return conns, j.joinDialErrors(errs)
}

func (j Job) hostsWithout(conns []*connection) []string {
	var names []string

	for i, conn := range conns {
		if conn == nil {
			names = append(names, j.Hosts[i].Name)
		}
	}

	return names
}

// joinDialErrors returns one error, with the first one's status, for the hosts that failed. It returns nil if none did.
func (j Job) joinDialErrors(errs []error) error {
	var lines, unexplained []string

	for i, err := range errs {
		switch {
		case err == nil:
		case len(lines) < maxNamed:
			lines = append(lines, fmt.Sprintf("cannot start %s: %v", j.Hosts[i].Name, err))
		default:
			unexplained = append(unexplained, j.Hosts[i].Name)
		}
	}

	if len(lines) == 0 {
		return nil
	}

	if len(unexplained) > 0 {
		lines = append(lines, "nor "+nameSome(unexplained))
	}

	joined := failure.New(failure.Other, errors.New(strings.Join(lines, "\n  ")))
	joined.Status = failure.Status(errs[slices.IndexFunc(errs, func(err error) bool { return err != nil })])

	return joined
}

// nameSome lists the first few hosts, and counts the rest.
func nameSome(names []string) string {
	if len(names) <= maxNamed {
		return strings.Join(names, ", ")
	}

	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
}
