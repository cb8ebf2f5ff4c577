package job

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/launcher"
)

// errorFileVariable names the file where torch's @record decorator writes an uncaught exception.
const errorFileVariable = "TORCHELASTIC_ERROR_FILE"

const (
	maxErrorFileBytes = 16 << 20
	tracebackLines    = 20
)

// Streams is a set of a rank's output streams, numbered as in torchrun.
type Streams int

// The streams.
const (
	Stdout Streams = 1
	Stderr Streams = 2
)

// Output says where a program's output goes, besides gorun's own streams.
type Output struct {
	Tag    bool   // prefix each line with its host and rank
	LogDir string // every stream also goes to a file below it
	// Redirect gives each local rank's streams that go only to a file. It may be nil.
	Redirect func(localRank int) Streams
	// Tee gives each local rank's streams that are tagged as torchrun tags them. It may be nil.
	Tee func(localRank int) Streams
	// Console, if not empty, lists the only local ranks that are shown.
	Console []int
}

// withOutput routes a program's output, and names each rank's error file.
func withOutput(_ context.Context, in planInput) (contribution, error) {
	if in.program == nil {
		return contribution{}, nil
	}

	errorDir, err := in.node.Scratch.Subdir()
	if err != nil {
		return contribution{}, err
	}

	output := in.program.Output
	ranks := make([]rankContribution, in.request.Ranks)

	for local := range ranks {
		errorFile := filepath.Join(errorDir, strconv.Itoa(local)+".json")

		if logDir := output.rankLogDir(in.world, local); logDir != "" {
			if err := os.MkdirAll(logDir, 0o777); err != nil {
				return contribution{}, fmt.Errorf("--log-dir: %w", err)
			}

			errorFile = filepath.Join(logDir, "error.json")
			os.Remove(errorFile) // an earlier job's, under the same --rdzv-id
		}

		ranks[local] = rankContribution{
			env:    []string{errorFileVariable + "=" + errorFile},
			stdout: output.route(in.world, local, Stdout),
			stderr: output.route(in.world, local, Stderr),
		}
	}

	return contribution{ranks: ranks}, nil
}

// rankLogDir lays logs out as torchrun does: DIR/RUN_ID/attempt_N/LOCAL_RANK. It returns "" if no logs are kept.
func (o Output) rankLogDir(world launcher.World, local int) string {
	if o.LogDir == "" {
		return ""
	}

	run := filepath.Base(world.RunID)
	if world.Nodes > 1 {
		run += "_node" + strconv.Itoa(world.Node) // nodes may share the directory
	}

	return filepath.Join(o.LogDir, run, "attempt_"+strconv.Itoa(world.Attempt), strconv.Itoa(local))
}

// route says where one stream of one rank goes.
func (o Output) route(world launcher.World, local int, stream Streams) launcher.Route {
	isTeed := o.Tee != nil && o.Tee(local)&stream != 0
	isRedirected := o.Redirect != nil && o.Redirect(local)&stream != 0
	isFilteredOut := len(o.Console) > 0 && !slices.Contains(o.Console, local)

	route := launcher.Route{Hidden: isFilteredOut || (isRedirected && !isTeed)}

	if logDir := o.rankLogDir(world, local); logDir != "" {
		route.File = filepath.Join(logDir, stream.logName())
	}

	switch {
	case o.Tag:
		route.Tag = fmt.Sprintf("[%s:%d] ", launcher.Hostname(), world.FirstRank+local)
	case isTeed:
		route.Tag = fmt.Sprintf("[%s%d]:", cmp.Or(world.Role, "default"), local)
	}

	return route
}

func (s Streams) logName() string {
	if s == Stdout {
		return "stdout.log"
	}

	return "stderr.log"
}

// readTraceback returns the last lines of the traceback in a rank's error file, or nil if there is none.
func readTraceback(rank launcher.Spec) []string {
	path, _ := launcher.LookupEnv(rank.Env, errorFileVariable)

	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()

	var record struct {
		Message struct {
			ExtraInfo struct {
				Traceback string `json:"py_callstack"`
			}
		}
	}

	err = json.NewDecoder(io.LimitReader(file, maxErrorFileBytes)).Decode(&record)

	traceback := strings.TrimRight(record.Message.ExtraInfo.Traceback, "\n")
	if err != nil || traceback == "" {
		return nil
	}

	lines := strings.Split(traceback, "\n")

	return lines[max(0, len(lines)-tracebackLines):]
}
