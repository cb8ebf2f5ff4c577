package job

import (
	"errors"
	"syscall"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/rendezvous"
)

// ClosedPipeStatus is the exit status of any program whose reader has gone.
const ClosedPipeStatus = failure.StatusOutputClosed

// IsClosedPipe reports whether an error only says that the reader of gorun's output has gone.
func IsClosedPipe(err error) bool {
	return errors.Is(err, launcher.ErrOutputClosed) || errors.Is(err, syscall.EPIPE)
}

// asFailure classifies an error that is not nil, and keeps its message and its exit status. This is
// the one place that knows the error types of the launcher and the rendezvous.
func asFailure(err error) *failure.Error {
	if IsClosedPipe(err) {
		return failure.New(failure.OutputClosed, err)
	}

	classified := failure.New(failure.Other, err)

	if known, is := errors.AsType[*failure.Error](err); is {
		*classified = *known
		classified.Cause = err
	} else if ending, is := errors.AsType[*rendezvous.Ending](err); is {
		classified.Kind = failure.Remote
		classified.Restartable = !ending.Final
		classified.Signal = syscall.Signal(ending.Signal)
	} else if rank, is := errors.AsType[*launcher.Failure](err); is {
		classified = failure.New(kindOfExit(rank.Exit), err).At(rank.Rank, rank.Host)
	}

	classified.Status = failure.Status(err)

	return classified
}

func kindOfExit(exit launcher.Exit) failure.Kind {
	if exit.Signal != 0 || exit.NotStarted != "" {
		return failure.RankFailed
	}

	return failure.RankExited
}

// endingOf puts an attempt's error in the form that nodes send one another, and that the restart
// policy reads. It returns nil for success.
func endingOf(err error) *rendezvous.Ending {
	if err == nil {
		return nil
	}

	// Another node's ending is passed on as it came.
	if ending, is := errors.AsType[*rendezvous.Ending](err); is {
		return ending
	}

	failed := asFailure(err)
	ending := &rendezvous.Ending{
		Status:  failed.ExitStatus(),
		Message: failed.Error(),
		Final:   !failed.Restartable,
		Signal:  int(failed.Signal),
	}

	if failed.Kind == failure.OutputClosed {
		ending.Message = "the job's output was closed on " + launcher.Hostname()
	}

	return ending
}
