package mpi

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/native/pmix"
)

// ChannelFD is the descriptor that PMI_FD names. It is a copy of descriptor 3, which a wrapper script may well
// take for itself, as with `exec 3>&1`. Scripts rarely name a descriptor above 9, and POSIX shells need not let them.
const ChannelFD = 23

// Env is how MPI changes the environment of every rank.
type Env struct {
	Set   []string // KEY=VALUE
	Unset []string // names

	job        Job
	offersPMIx bool
}

// NewEnv returns the changes for a job whose ranks reach PMIx at the endpoint.
func NewEnv(ctx context.Context, job Job, endpoint Endpoint) (Env, error) {
	world := job.World
	env := Env{job: job, offersPMIx: world.Size > 1 && endpoint.Address != ""}

	// Wrapper scripts that were written for mpirun read these.
	env.set("OMPI_COMM_WORLD_SIZE", strconv.Itoa(world.Size))
	env.set("OMPI_COMM_WORLD_LOCAL_SIZE", strconv.Itoa(world.LocalSize))

	// A lone rank is left to start by itself, in Open MPI's singleton mode.
	if world.Size > 1 {
		env.forbidSingletons()
	}

	if env.offersPMIx {
		env.pointToPMIx(endpoint)
	}

	if job.IsOpenMPI && (!env.offersPMIx || !canLoadPMIx(ctx, job)) {
		if err := env.pointToPMIClient(); err != nil {
			return env, err
		}
	}

	env.dropInheritedPMIx()

	return env, nil
}

func (e *Env) set(name, value string) {
	e.Set = append(e.Set, name+"="+value)
}

// setDefault sets a variable unless the user has.
func (e *Env) setDefault(name, value string) {
	if _, isSet := launcher.LookupEnv(e.job.Env, name); !isSet {
		e.set(name, value)
	}
}

// forbidSingletons keeps Open MPI from running each rank as a job of its own, which would look like success.
func (e *Env) forbidSingletons() {
	if _, isSet := launcher.LookupEnv(e.job.Env, "OMPI_MCA_ess"); isSet {
		return
	}

	// Version 4 otherwise looks for a server only under mpirun, or a scheduler that it knows.
	e.set("OMPI_MCA_ess", "^singleton")
	e.set("OMPI_MCA_schizo", "^orte")

	// Version 5 has no such setting. But its error quotes a component that it cannot find.
	if !e.offersPMIx {
		e.set("PMIX_MCA_psec", "gorun-cannot-serve-PMIx-without-a-loopback-interface")
	}
}

// pointToPMIx sets what OpenPMIx's server would set for a rank, had it been started already.
func (e *Env) pointToPMIx(endpoint Endpoint) {
	e.set("PMIX_NAMESPACE", endpoint.Namespace)
	e.nameHost()

	// A client reads the variable of the newest protocol that it knows.
	for _, version := range []string{"3", "4", "41"} {
		e.set("PMIX_SERVER_URI"+version, pmix.ServerName+".0;tcp4://"+endpoint.Address)
	}

	// These are the plugins that every version has, and that need no daemon or shared memory.
	e.set("PMIX_GDS_MODULE", "hash")
	e.set("PMIX_SECURITY_MODE", "native")
	e.setDefault("PMIX_MCA_psec", "native")

	// MPICH 5 refuses to choose between PMI and PMIx. One that was built for PMIx alone overrules this.
	e.setDefault("MPIR_CVAR_PMI_VERSION", "1")

	// Version 5 learns this from PMIx. Without it, waiting ranks spin on the CPUs that the others need.
	if e.job.isOversubscribed() {
		e.setDefault("OMPI_MCA_mpi_oversubscribe", "1")
	}
}

// nameHost keeps this node's shared memory apart from that of another node on the same machine.
func (e *Env) nameHost() {
	name := hostNames(e.job)[e.job.World.Node]
	e.set("PMIX_HOSTNAME", name)

	// Version 4 goes by the machine's own name all the same.
	if name != shortName(launcher.Hostname()) {
		for _, component := range []string{"btl_vader", "osc_sm", "osc_rdma"} {
			e.setDefault("OMPI_MCA_"+component+"_backing_directory", e.job.Scratch.Dir)
		}
	}
}

// pointToPMIClient has Open MPI 4 speak PMI-1, through the client library that it loads under the Flux scheduler.
// Version 5 ignores this.
func (e *Env) pointToPMIClient() error {
	client, err := native.PMIClient.Path()
	if err != nil {
		return err
	}

	e.set("FLUX_JOB_ID", fmt.Sprint(openMPIJobID(e.job.World)))
	e.set("FLUX_PMI_LIBRARY_PATH", client)
	e.set("OMPI_MCA_pmix_flux_priority", "200") // PMIx's is 100

	return nil
}

// dropInheritedPMIx removes gorun's own place in a PMIx job, as under srun. Every rank would claim that place.
func (e *Env) dropInheritedPMIx() {
	for _, entry := range e.job.Env {
		name, _, _ := strings.Cut(entry, "=")
		_, isReplaced := launcher.LookupEnv(e.Set, name)

		if describesPMIxServer(name) && !isReplaced {
			e.Unset = append(e.Unset, name)
		}
	}
}

// describesPMIxServer reports whether a variable is one that a PMIx server gives its clients.
func describesPMIxServer(name string) bool {
	rest, isPMIx := strings.CutPrefix(name, "PMIX_")
	if !isPMIx {
		return false
	}

	names := []string{
		"NAMESPACE", "RANK", "ID", "HOSTNAME", "VERSION", "GDS_MODULE", "SECURITY_MODE", "BFROP_BUFFER_TYPE",
		"SYSTEM_TMPDIR",
	}

	return slices.Contains(names, rest) || strings.HasPrefix(rest, "SERVER_") || strings.HasPrefix(rest, "DSTORE_")
}

// OfRank returns the variables that tell one rank who it is, and where its PMI server is.
func (e Env) OfRank(localRank int) []string {
	world := e.job.World
	rank := strconv.Itoa(world.FirstRank + localRank)
	local := strconv.Itoa(localRank)

	variables := []string{
		"PMI_FD=" + strconv.Itoa(ChannelFD),
		"PMI_RANK=" + rank,
		"PMI_SIZE=" + strconv.Itoa(world.Size),
		"MPI_LOCALRANKID=" + local,
		"MPI_LOCALNRANKS=" + strconv.Itoa(world.LocalSize),
		"OMPI_COMM_WORLD_RANK=" + rank,
		"OMPI_COMM_WORLD_LOCAL_RANK=" + local,
	}

	if e.offersPMIx {
		variables = append(variables, "PMIX_RANK="+rank)
	}

	return variables
}

// openMPIJobID returns an id that differs between jobs, because Open MPI names its shared memory by it.
func openMPIJobID(world launcher.World) uint32 {
	// The id must be a positive int32, and Open MPI keeps its 16th bit for a flag of its own.
	const usableBits = 0x7fff7ffe

	return 1 + crc32.ChecksumIEEE(fmt.Append(nil, world.RunID, world.Attempt, world.MasterPort))&usableBits
}

// hostNames returns a short name for each node, as mpirun would. Open MPI names its shared memory by it, so nodes
// that share a name get different ones.
func hostNames(job Job) []string {
	hosts := job.Round.NodeHosts
	if len(hosts) != job.World.Nodes {
		hosts = slices.Repeat([]string{launcher.Hostname()}, job.World.Nodes)
	}

	names := make([]string, len(hosts))
	isTaken := map[string]bool{}

	for node, host := range hosts {
		name := shortName(host)
		for isTaken[name] {
			name = fmt.Sprintf("%s-node%d", name, node)
		}

		names[node] = name
		isTaken[name] = true
	}

	return names
}

func shortName(host string) string {
	name, _, _ := strings.Cut(host, ".")

	return name
}
