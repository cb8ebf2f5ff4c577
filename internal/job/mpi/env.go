// Package mpi lets a program's ranks call MPI_Init without mpirun.
//
// MPICH and its relatives ask their launcher for the job's layout through PMI-1, on a descriptor
// that they inherit. [Server] answers there. Open MPI 4 speaks PMI-1 only through a client library,
// which [NewEnv] points it to.
package mpi

import (
	"debug/elf"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native"
)

// ChannelFD is the descriptor that PMI_FD names. It is a copy of descriptor 3, which a wrapper script may well
// take for itself, as with `exec 3>&1`. Scripts rarely name a descriptor above 9, and POSIX shells need not let them.
const ChannelFD = 23

// Open MPI's library has had the versions 20, 40 and 80. That of MPICH and its relatives is 12.
var openMPILibrary = regexp.MustCompile(`^libmpi\w*\.so\.[248]0$`)

// Under srun these variables give gorun's own place in a PMIx job. Every rank would claim that
// place, and MPICH aborts when it sees both PMI and PMIx.
var pmixIdentity = regexp.MustCompile(`^PMIX_(NAMESPACE|RANK|ID|SERVER_URI\w*)$`)

// Behind a script or Python, gorun cannot see that a program uses Open MPI, which would then run as
// jobs of one rank each and succeed. These settings make its MPI_Init fail instead.
var forbidSingletons = []string{
	"OMPI_MCA_ess=^singleton", // version 4
	"OMPI_MCA_schizo=^orte",   // version 4
	// Version 5, whose error quotes the component that it cannot find.
	"PMIX_MCA_psec=gorun-serves-no-PMIx-so-start-this-with-mpirun",
}

// Env is how MPI changes the environment of every rank.
type Env struct {
	Set   []string // KEY=VALUE
	Unset []string // names
	// IsOpenMPI says that the program is linked with Open MPI, so that every rank must speak PMI.
	IsOpenMPI bool
}

// NewEnv returns the changes for a program whose environment is otherwise inherited.
func NewEnv(program string, world launcher.World, inherited []string) (Env, error) {
	var env Env

	for _, entry := range inherited {
		if name, _, _ := strings.Cut(entry, "="); pmixIdentity.MatchString(name) {
			env.Unset = append(env.Unset, name)
		}
	}

	if world.Size == 1 {
		return env, nil
	}

	if _, isSet := launcher.LookupEnv(inherited, "OMPI_MCA_ess"); !isSet {
		env.Set = append(env.Set, forbidSingletons...)
	}

	env.IsOpenMPI = linksOpenMPI(program)
	if !env.IsOpenMPI {
		return env, nil
	}

	client, err := native.PMIClient.Path()
	if err != nil {
		return Env{}, err
	}

	// Open MPI loads a PMI-1 client library if it believes that it runs under the Flux scheduler.
	env.Set = append(env.Set, fmt.Sprint("FLUX_JOB_ID=", openMPIJobID(world)), "FLUX_PMI_LIBRARY_PATH="+client)

	return env, nil
}

// RankEnv returns the variables that tell one rank where its PMI server is.
func RankEnv(world launcher.World, localRank int) []string {
	return []string{
		"PMI_FD=" + strconv.Itoa(ChannelFD),
		"PMI_RANK=" + strconv.Itoa(world.FirstRank+localRank),
		"PMI_SIZE=" + strconv.Itoa(world.Size),
		"MPI_LOCALRANKID=" + strconv.Itoa(localRank),
		"MPI_LOCALNRANKS=" + strconv.Itoa(world.LocalSize),
	}
}

func linksOpenMPI(program string) bool {
	file, err := elf.Open(program)
	if err != nil {
		return false // a script, most likely
	}
	defer file.Close()

	libraries, _ := file.ImportedLibraries() // a static program has none

	return slices.ContainsFunc(libraries, openMPILibrary.MatchString)
}

// openMPIJobID returns an id that differs between jobs, because Open MPI names its shared memory by it.
func openMPIJobID(world launcher.World) uint32 {
	// The id must be a positive int32, and Open MPI keeps its 16th bit for a flag of its own.
	const usableBits = 0x7fff7ffe

	return 1 + crc32.ChecksumIEEE(fmt.Append(nil, world.RunID, world.Attempt, world.MasterPort))&usableBits
}
