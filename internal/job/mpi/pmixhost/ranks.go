package pmixhost

import (
	"sync"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/rendezvous"
)

// rankStates follows the local ranks through MPI, and reports one that would leave the others waiting for ever.
type rankStates struct {
	report func(Report)

	mu sync.Mutex
	// isInMPI has an entry for each rank that has ever connected. It is false once the rank has finalised.
	isInMPI map[int]bool
	// absentee is a rank that ended without ever having connected, or failure.NoRank.
	absentee int
}

func newRankStates(report func(Report)) *rankStates {
	return &rankStates{report: report, isInMPI: map[int]bool{}, absentee: failure.NoRank}
}

// Connected notes a rank's MPI_Init.
func (r *rankStates) Connected(rank int) {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.isInMPI[rank] = true
	r.checkAbsenteeLocked()
}

// Finalized notes a rank's MPI_Finalize.
func (r *rankStates) Finalized(rank int) {
	r.mu.Lock()
	defer r.mu.Unlock()

	r.isInMPI[rank] = false
}

// Aborted reports a rank's MPI_Abort.
func (r *rankStates) Aborted(rank, code int) {
	r.Finalized(rank) // so that its exit is no second failure

	abort := rendezvous.AbortError{Code: code}
	r.report(Report{Problem: abort.Error(), Rank: rank, Status: abort.Status()})
}

// AskedToSpawn reports a rank's MPI_Comm_spawn.
func (r *rankStates) AskedToSpawn(rank int) {
	r.report(Report{
		Problem: "called MPI_Comm_spawn, which gorun does not offer; start all the ranks with gorun, or use mpirun",
		Rank:    rank,
	})
}

// Exited notes the end of a rank's process.
func (r *rankStates) Exited(rank int) {
	r.mu.Lock()
	defer r.mu.Unlock()

	isInMPI, hasConnected := r.isInMPI[rank]

	switch {
	case isInMPI:
		r.isInMPI[rank] = false
		r.report(Report{Problem: rendezvous.ErrNotFinalized.Error(), Rank: rank})
	case !hasConnected && r.absentee == failure.NoRank:
		r.absentee = rank
		r.checkAbsenteeLocked()
	}
}

func (r *rankStates) checkAbsenteeLocked() {
	if r.absentee == failure.NoRank {
		return
	}

	for _, isInMPI := range r.isInMPI {
		if isInMPI {
			r.report(Report{Problem: "ended without calling MPI_Init, in which others wait for it", Rank: r.absentee})

			return
		}
	}
}
