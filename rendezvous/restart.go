package rendezvous

import "time"

// The wait before a restart doubles with each failure in a row, so that a brief outage cannot use up every restart.
const (
	firstRestartDelay = 100 * time.Millisecond
	maxRestartDelay   = 10 * time.Second
	// stableRunTime is how long an attempt must run for the waits to begin again from the first.
	stableRunTime = time.Minute
)

// RestartPolicy decides whether a job gets another attempt, and counts the restarts that it has used.
// The coordinator of several nodes and a job on a single node both decide by it.
type RestartPolicy struct {
	MaxRestarts int
	// Restarts is how many attempts have failed and been followed by another.
	Restarts int

	lastDelay time.Duration
}

// Restart reports whether another attempt follows one that ended like this. A nil ending is success.
//
// An attempt that ended with status 0 was stopped only to take in a new node, and uses no restart.
func (p *RestartPolicy) Restart(ending *Ending) bool {
	if !p.allowsRestart(ending) {
		return false
	}

	if ending.Status != 0 {
		p.Restarts++
	}

	return true
}

// Backoff returns how long to wait before the restart that [RestartPolicy.Restart] has just allowed,
// after an attempt that ran for so long. Taking in a new node needs no wait.
func (p *RestartPolicy) Backoff(ending Ending, ranFor time.Duration) time.Duration {
	if ranFor >= stableRunTime {
		p.lastDelay = 0
	}

	if ending.Status == 0 {
		return 0
	}

	p.lastDelay = min(max(2*p.lastDelay, firstRestartDelay), maxRestartDelay)

	return p.lastDelay
}

// allowsRestart answers as Restart would, without using a restart.
func (p *RestartPolicy) allowsRestart(ending *Ending) bool {
	if ending == nil || ending.Final {
		return false
	}

	return ending.Status == 0 || p.Restarts < p.MaxRestarts
}
