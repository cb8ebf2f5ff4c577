// Package pmix runs a PMIx server through the OpenPMIx library, which it loads at run time.
//
// Open MPI finds its peers through PMIx. The library speaks that protocol to the ranks of one node, and calls its
// [Host] for all that involves other nodes. It has global state and threads of its own, so a process has one server.
package pmix

/*
#cgo LDFLAGS: -ldl
#include "binding.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// ServerName is the namespace of the server itself, whose rank is 0. Both are part of its URI.
const ServerName = "gorun-server"

// ErrNotFound is a [Host]'s answer for a name that nobody has published.
var ErrNotFound = errors.New("not found")

// Host is what the server needs from its launcher. Its methods are called concurrently.
type Host interface {
	// These tell of a local rank, which waits meanwhile. They must not block.
	Connected(rank int)
	Finalized(rank int)
	Aborted(rank, code int)
	AskedToSpawn(rank int)

	// Exchange waits until every node with one of the ranks has called it under the same name, and returns each of
	// those nodes' data, in order. A name may be used again. No ranks means the whole job.
	Exchange(name string, ranks []int, data []byte) ([][]byte, error)

	// ShareCommitted gives the host a local rank's addresses, for other nodes' calls of Committed.
	ShareCommitted(rank int, data []byte)
	Committed(rank int) ([]byte, error)

	// These are the job's name service, as in MPI_Publish_name.
	Publish(name string, entry Entry) error
	Lookup(name string, wait time.Duration) (Entry, error)
	Unpublish(name string) error
}

// Entry is what a rank has published under a name.
type Entry struct {
	Rank   int
	Value  []byte
	IsText bool
	// ReadOnce says that the first lookup removes the entry.
	ReadOnce bool
}

// server is set once, before the library can call back.
var server struct {
	job  Job
	host Host
}

// Load opens the first of the libraries that works, and returns its version.
func Load(paths []string) (string, error) {
	var memory arena
	defer memory.free()

	var reasons []string

	for _, path := range paths {
		reason := C.server_load(memory.text(path))
		if reason == nil {
			return C.GoString(C.server_version()), nil
		}

		reasons = append(reasons, C.GoString(reason))
	}

	return "", errors.New(strings.Join(reasons, "; "))
}

// Start starts the server for this node's ranks, and returns the TCP address where it listens. Call [Load] first.
func Start(job Job, host Host) (string, error) {
	server.job = job
	server.host = host

	var memory arena
	defer memory.free()

	settings, count := memory.infos([]attribute{
		{"pmix.srv.nspace", ServerName},
		{"pmix.srv.rank", rankID(0)},
		{"pmix.hname", job.Hosts[job.Node]},
		{"pmix.srvr.tmpdir", job.Dir},
		{"pmix.sys.tmpdir", job.Dir},
	})
	if err := check("PMIx_server_init", C.server_init(settings, count)); err != nil {
		return "", err
	}

	if err := registerJob(job, &memory); err != nil {
		return "", err
	}

	ranks := job.RanksOn(job.Node)
	for _, rank := range ranks {
		if err := check("PMIx_server_register_client", C.server_register_rank(procOf(rank))); err != nil {
			return "", err
		}
	}

	return findAddress(ranks[0])
}

// Stop ends the server, and removes the files that ranks have asked it to.
func Stop() error {
	return check("PMIx_server_finalize", C.server_finalize())
}

func registerJob(job Job, memory *arena) error {
	var hosts, ranks *C.char

	status := C.server_encode_hosts(memory.text(strings.Join(job.Hosts, ",")), &hosts)
	if err := check("PMIx_generate_regex", status); err != nil {
		return err
	}

	status = C.server_encode_ranks(memory.text(job.rankMap()), &ranks)
	if err := check("PMIx_generate_ppn", status); err != nil {
		return err
	}

	infos, count := memory.infos(job.attributes(C.GoString(hosts), C.GoString(ranks)))
	status = C.server_register_job(memory.text(job.Namespace), C.int(job.NodeSizes[job.Node]), infos, count)

	return check("PMIx_server_register_nspace", status)
}

// findAddress reads the server's address from the environment that the library would give a rank.
func findAddress(rank int) (string, error) {
	var environment **C.char
	if err := check("PMIx_server_setup_fork", C.server_rank_environment(procOf(rank), &environment)); err != nil {
		return "", err
	}

	for _, variable := range readStrings(environment) {
		if _, address, found := strings.Cut(variable, ";tcp4://"); found {
			return address, nil
		}
	}

	return "", errors.New("it listens on no IPv4 address")
}

func procOf(rank int) *C.pmix_proc_t {
	proc := &C.pmix_proc_t{rank: C.uint32_t(rank)}
	setName(proc.nspace[:], server.job.Namespace)

	return proc
}

func check(call string, status C.int) error {
	if status == C.PMIX_SUCCESS || status == C.PMIX_OPERATION_SUCCEEDED {
		return nil
	}

	return fmt.Errorf("%s: %s", call, C.GoString(C.server_status_text(status)))
}
