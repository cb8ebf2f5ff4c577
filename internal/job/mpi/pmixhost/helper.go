// Package pmixhost is the helper process that serves PMIx to one node's ranks. It is gorun, run again.
//
// OpenPMIx has threads, global state and dependencies of its own. In a process apart, none of that slows a launch
// that needs no PMIx, and a crash in it fails the attempt with a message. The helper reaches the other nodes' helpers
// through the job's store.
//
// gorun and the helper exchange lines of JSON on descriptor 3. gorun sends a [Config], and then an [Exit] for each
// rank that ends. The helper sends a [Report] when it is ready, and one for each failure. It exits when gorun closes
// its end, or dies.
package pmixhost

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/native/pmix"
	"github.com/gorun/gorun/rendezvous"
)

// Command is the hidden command that makes gorun the helper. Its argument is ignored, and labels it in ps.
const Command = "__pmix"

const (
	controlDescriptor = 3
	// StopTimeout is how long the library may take to clean up.
	StopTimeout = 700 * time.Millisecond
)

// Config tells the helper what to serve.
type Config struct {
	// Libraries are where OpenPMIx may be, in order of preference.
	Libraries []string
	// Job is nil if gorun asks only whether a library loads.
	Job *pmix.Job
	// Store is the job's store. A job on one node has none.
	Store rendezvous.Member
}

// Exit says that a local rank has ended.
type Exit struct{ Rank int }

// Report is a message from the helper.
type Report struct {
	// Address is where the server listens. Only the first report has it.
	Address string

	// Problem, if not empty, fails the attempt. With a rank, it is a sentence about that rank without the subject.
	Problem string
	Rank    int // or failure.NoRank
	Status  int // the job's exit status, if the rank chose one
}

// Main runs the helper. What goes wrong is reported to gorun, if it can be.
func Main() error {
	control := os.NewFile(controlDescriptor, "control")
	requests := json.NewDecoder(control)

	var config Config
	if err := requests.Decode(&config); err != nil {
		return fmt.Errorf("%s is only for gorun's own use: %w", Command, err)
	}

	var reporting sync.Mutex

	report := func(message Report) {
		reporting.Lock()
		defer reporting.Unlock()

		_ = json.NewEncoder(control).Encode(message) // if gorun has gone, the next read says so
	}

	ranks, address, err := start(config, report)
	if err != nil {
		report(Report{Problem: err.Error(), Rank: failure.NoRank})

		return nil
	}

	report(Report{Address: address})

	if config.Job == nil {
		return nil
	}

	for {
		var exit Exit
		if requests.Decode(&exit) != nil {
			break
		}

		ranks.Exited(exit.Rank)
	}

	time.AfterFunc(StopTimeout, func() { os.Exit(0) })

	return pmix.Stop()
}

// start loads the library and, if there is a job, starts its server.
func start(config Config, report func(Report)) (ranks *rankStates, address string, err error) {
	version, err := pmix.Load(config.Libraries)
	if err != nil {
		return nil, "", fmt.Errorf("this MPI program needs PMIx, and the OpenPMIx library did not load (%w); "+
			"install libpmix2 (Debian, Ubuntu), pmix (RHEL) or libpmix (conda-forge), "+
			"or set GORUN_PMIX_LIB to the path of libpmix.so.2", err)
	}

	if config.Job == nil {
		return nil, "", nil
	}

	nodes, err := newNodes(*config.Job, config.Store, report)
	if err != nil {
		return nil, "", err
	}

	ranks = newRankStates(report)

	host := struct {
		*rankStates
		*otherNodes
	}{ranks, nodes}

	address, err = pmix.Start(*config.Job, host)
	if err != nil {
		return nil, "", fmt.Errorf("the PMIx server of %s did not start: %w; GORUN_PMIX_LIB can name another library",
			version, err)
	}

	return ranks, address, nil
}
