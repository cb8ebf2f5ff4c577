package job

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native"
	"github.com/gorun/gorun/rendezvous"
)

// A rank's channel closes a moment before the launcher knows how it died, and its death is the better account.
const exitNewsDelay = 500 * time.Millisecond

// Open MPI's library has had the versions 20, 40 and 80; that of MPICH and its relatives is 12.
var openMPILibrary = regexp.MustCompile(`^libmpi\w*\.so\.[248]0$`)

var pmixIdentity = regexp.MustCompile(`^PMIX_(NAMESPACE|RANK|ID|SERVER_URI\w*)=`)

// Behind a script or Python gorun cannot see Open MPI, which would run as jobs of one rank and succeed.
// These make its MPI_Init fail instead: the first two in version 4, and in version 5 the last, whose
// error quotes the component that it cannot find.
var noSingletons = []string{"OMPI_MCA_ess=^singleton", "OMPI_MCA_schizo=^orte", "PMIX_MCA_psec=gorun-serves-no-PMIx-so-start-this-with-mpirun"}

// mpiChannels serves PMI to each rank of a program, on its descriptor 3.
type mpiChannels struct {
	faults chan error

	ctx      context.Context
	cancel   context.CancelFunc
	server   *rendezvous.PMI
	nodes    *rendezvous.Client
	channels []*os.File
	first    int // rank
	serving  sync.WaitGroup
}

// openMPIEnv returns what makes an Open MPI program speak PMI-1, or nil for any other program.
// Left alone it wants PMIx, runs as so many jobs of one rank, and succeeds.
func openMPIEnv(path string, world launcher.World) ([]string, error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, nil
	}
	defer file.Close()
	if needed, _ := file.ImportedLibraries(); world.Size == 1 || !slices.ContainsFunc(needed, openMPILibrary.MatchString) {
		return nil, nil
	}
	client, err := native.PMIClient.Path()
	// Open MPI names its shared memory by the job's id, and takes its 16th bit for a mark of its own.
	id := 1 + crc32.ChecksumIEEE(fmt.Append(nil, world.RunID, world.Attempt, world.MasterPort))&0x7fff7ffe
	return []string{fmt.Sprint("FLUX_JOB_ID=", id), "FLUX_PMI_LIBRARY_PATH=" + client}, err
}

func newMPIChannels(ctx context.Context, stage *stage, spec ProgramRequest, files *launcher.Files) (_ *mpiChannels, err error) {
	world, round := stage.world, spec.Placement.Round
	forOpenMPI, err := openMPIEnv(spec.Path, world)
	if err != nil {
		return nil, err
	}
	// Under srun these give gorun's own place in a PMIx job. Every rank would claim it, and MPICH aborts on seeing both kinds.
	stage.plan.Env = slices.DeleteFunc(launcher.MergeEnv(stage.plan.Env, forOpenMPI), pmixIdentity.MatchString)
	m := &mpiChannels{faults: make(chan error, 1), first: world.FirstRank}
	m.ctx, m.cancel = context.WithCancel(ctx)
	if world.Nodes == 1 {
		round = rendezvous.Round{NodeSizes: []int{world.Size}}
	} else {
		store := spec.Placement.Store
		store.Rank, store.Size = world.Node, world.Nodes
		m.nodes, err = rendezvous.Dial(ctx, store)
	}
	m.server = rendezvous.NewPMI(round, m.nodes)
	m.server.Required = forOpenMPI != nil
	for local := 0; err == nil && local < world.LocalSize; local++ {
		var ours, theirs *os.File
		if ours, theirs, err = launcher.SocketPair(); err == nil {
			m.channels, files.Channels = append(m.channels, ours), append(files.Channels, theirs)
		}
		rank := &stage.plan.Specs[local]
		rank.Env = append(rank.Env, "PMI_FD=3", "PMI_RANK="+strconv.Itoa(rank.Rank), "PMI_SIZE="+strconv.Itoa(world.Size),
			"MPI_LOCALRANKID="+strconv.Itoa(local), "MPI_LOCALNRANKS="+strconv.Itoa(world.LocalSize))
		if _, isSet := launcher.LookupEnv(stage.plan.Env, "OMPI_MCA_ess"); !isSet && world.Size > 1 {
			rank.Env = append(rank.Env, noSingletons...)
		}
	}
	if err != nil {
		m.channels = append(m.channels, files.Channels...)
		m.close()
		return nil, err
	}
	return m, nil
}

func (m *mpiChannels) serve(ranks *launcher.Job) {
	for local, channel := range m.channels {
		m.serving.Go(func() {
			err := m.server.Serve(m.ctx, m.first+local, channel)
			if err == nil || m.ctx.Err() != nil {
				return
			}
			ending := &rendezvous.Ending{Status: failure.StatusFailed, Message: fmt.Sprintf("rank %d on %s %v", m.first+local, launcher.Hostname(), err)}
			if abort, is := errors.AsType[*rendezvous.AbortError](err); is && abort.Code&0xff != 0 {
				ending.Status = abort.Code & 0xff
			} else if !is {
				select {
				case <-ranks.Ending():
				case <-time.After(exitNewsDelay):
				}
			}
			select {
			case m.faults <- ending:
			default:
			}
		})
	}
}

// lastFault returns what the ranks' last words show, once all have ended.
func (m *mpiChannels) lastFault() error {
	for _, channel := range m.channels {
		_ = channel.SetReadDeadline(time.Now().Add(exitNewsDelay)) // in case a stranger holds the other end
	}
	done := make(chan struct{})
	go func() { m.serving.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(2 * exitNewsDelay): // one is waiting for other nodes
	}
	select {
	case fault := <-m.faults:
		return fault
	default:
		return nil
	}
}

func (m *mpiChannels) close() {
	m.cancel()
	for _, channel := range m.channels {
		channel.Close()
	}
	if m.serving.Wait(); m.nodes != nil {
		m.nodes.Close()
	}
}
