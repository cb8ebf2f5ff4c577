package rendezvous

// RestartPolicy decides whether a job gets another attempt, and counts the restarts that it has used.
// The coordinator of several nodes and a job on a single node both decide by it.
type RestartPolicy struct {
	MaxRestarts int
	// Restarts is how many attempts have failed and been followed by another.
	Restarts int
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

// allowsRestart answers as Restart would, without using a restart.
func (p *RestartPolicy) allowsRestart(ending *Ending) bool {
	if ending == nil || ending.Final {
		return false
	}

	return ending.Status == 0 || p.Restarts < p.MaxRestarts
}
