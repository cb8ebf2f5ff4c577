// Package mpi lets a program's ranks call MPI_Init without mpirun.
//
// MPICH and its relatives ask their launcher for the job's layout through PMI-1, on a descriptor that they inherit.
// [Server] answers there (server.go).
//
// Open MPI asks through PMIx, on a TCP port. gorun only listens there (gateway.go). If a rank connects, it starts a
// helper process that runs the OpenPMIx library's server (helper.go, package pmixhost), and relays the bytes.
//
// [NewEnv] tells the ranks of both (env.go).
package mpi

import (
	"crypto/rand"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// Job is one attempt of a program, as far as MPI needs to know it.
type Job struct {
	World launcher.World
	// Round and Store matter only on several nodes.
	Round rendezvous.Round
	Store rendezvous.Member

	// AppSizes has the number of ranks of each of the job's programs, and AppNumber says which one a rank runs.
	AppSizes  []int
	AppNumber func(rank int) int
	// IsOpenMPI says that the program is known to use Open MPI, so that a rank which never joins is a failure.
	IsOpenMPI bool

	// Env is the ranks' environment, apart from MPI.
	Env     []string
	Scratch *launcher.Scratch
}

// newNamespace names one attempt of a job. Every node arrives at the same name, and no stranger can guess it.
func newNamespace(job Job) string {
	if job.World.Nodes == 1 {
		return "gorun-" + rand.Text()
	}

	world := job.World
	digest := sha256.Sum256(fmt.Appendln(nil, job.Store.Secret, world.RunID, world.Attempt, world.MasterPort))

	return fmt.Sprintf("gorun-%.16x", digest)
}

// isOversubscribed reports whether this node has more ranks than CPUs.
func (j Job) isOversubscribed() bool {
	return j.World.LocalSize > len(launcher.AllowedCPUs())
}

// LinksOpenMPI reports whether an executable is linked with Open MPI. A script that uses it is not.
func LinksOpenMPI(program string) bool {
	file, err := elf.Open(program)
	if err != nil {
		return false // a script, most likely
	}
	defer file.Close()

	libraries, _ := file.ImportedLibraries() // a static program has none

	return slices.ContainsFunc(libraries, isOpenMPILibrary)
}

// isOpenMPILibrary goes by the version: Open MPI's has been 20, 40 and 80, and that of MPICH and its relatives is 12.
func isOpenMPILibrary(name string) bool {
	base, version, _ := strings.Cut(name, ".so.")

	return strings.HasPrefix(base, "libmpi") && slices.Contains([]string{"20", "40", "80"}, version)
}
