package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
)

const (
	// teePrefixVariable holds a template for the prefix of teed lines.
	teePrefixVariable = "TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE"
	defaultTeePrefix  = "[${role_name}${local_rank}]:"
)

// Streams is a set of a rank's output streams, numbered as in torchrun.
type Streams int

// The streams.
const (
	Stdout Streams = 1
	Stderr Streams = 2
)

func (s Streams) logName() string {
	if s == Stdout {
		return "stdout.log"
	}

	return "stderr.log"
}

// Output says where a program's output goes, besides gorun's own streams.
type Output struct {
	Tag     bool   // prefix each line with its host and rank
	TagRank bool   // prefix each line with its rank alone
	LogDir  string // every stream also goes to a file below it
	// Redirect gives each local rank's streams that go only to a file. It may be nil.
	Redirect func(localRank int) Streams
	// Tee gives each local rank's streams that are tagged as torchrun tags them. It may be nil.
	Tee func(localRank int) Streams
	// Console, if not empty, lists the only local ranks that are shown.
	Console []int
	// Filters gives, for a stream, the words whose teed lines are also copied to one file for all ranks.
	Filters map[Streams][]string

	// runDirs holds the directories that this job has made in LogDir, by the name that it wanted.
	runDirs map[string]string
}

// prepared returns the output with its log directory made, before a job's first attempt. If logs are
// needed and the user named no place for them, it makes a temporary one and says where.
func (o Output) prepared(say func(string)) (Output, error) {
	// As in torchrun, this turns off all that has to do with logs.
	if o.LogDir == os.DevNull {
		return Output{Tag: o.Tag, TagRank: o.TagRank}, nil
	}

	if o.LogDir == "" && o.Redirect == nil && o.Tee == nil {
		return o, nil
	}

	if o.LogDir == "" {
		dir, err := os.MkdirTemp("", "gorun-logs-")
		if err != nil {
			return o, failure.Usagef("no place for the logs (%w); pass --log-dir", err)
		}

		say("logs are in " + dir)
		o.LogDir = dir
	}

	dir, err := filepath.Abs(o.LogDir)
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}

	if err != nil {
		return o, failure.Usagef("--log-dir: %w; name a writable directory", err)
	}

	o.LogDir = dir
	o.runDirs = map[string]string{}

	return o, nil
}

// withOutput routes a program's output, and names each rank's error file.
func withOutput(_ context.Context, in planInput) (contribution, error) {
	if in.program == nil {
		return contribution{}, nil
	}

	output := in.program.Output
	template, _ := launcher.LookupEnv(in.env, teePrefixVariable)
	routes := router{Output: output, world: in.world, teePrefix: cmp.Or(template, defaultTeePrefix)}

	if output.LogDir != "" {
		var err error

		routes.attemptDir, err = output.makeAttemptDir(in.world)
		if err != nil {
			return contribution{}, fmt.Errorf("--log-dir: %w", err)
		}
	}

	added := contribution{ranks: in.forEachRank(func(local int) rankContribution {
		errorFile := cmp.Or(routes.logFile(local, "error.json"), in.node.Scratch.NewPath()+"-error.json")

		return rankContribution{
			env:    []string{errorFileVariable + "=" + errorFile},
			stdout: routes.route(local, Stdout),
			stderr: routes.route(local, Stderr),
		}
	})}

	if len(output.Filters) > 0 && output.Tee == nil && in.world.Attempt == 0 {
		added.warnings = []string{"the --duplicate-*-filters see only the lines of --tee; add --tee 3"}
	}

	return added, nil
}

// makeAttemptDir lays an attempt's logs out as torchrun does, in DIR/RUN/attempt_N: a directory for
// each local rank, and a file for each filtered stream.
func (o Output) makeAttemptDir(world launcher.World) (string, error) {
	run := filepath.Base(world.RunID)
	if world.Nodes > 1 {
		run += "_node" + strconv.Itoa(world.Node) // nodes may share the directory
	}

	runDir, err := o.claimRunDir(run)
	if err != nil {
		return "", err
	}

	dir := filepath.Join(runDir, "attempt_"+strconv.Itoa(world.Attempt))

	for local := range world.LocalSize {
		if err := os.MkdirAll(filepath.Join(dir, strconv.Itoa(local)), 0o777); err != nil {
			return "", err
		}
	}

	for stream := range o.Filters {
		if err := os.WriteFile(filteredLog(dir, stream), nil, 0o666); err != nil {
			return "", err
		}
	}

	return dir, nil
}

// claimRunDir returns a directory in LogDir that no other job writes to. If an earlier job with the
// same --rdzv-id has the name, this one's gets a random suffix.
func (o Output) claimRunDir(name string) (string, error) {
	if dir, isOurs := o.runDirs[name]; isOurs {
		return dir, nil
	}

	const suffixLength = 8

	dir := filepath.Join(o.LogDir, name)

	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrExist) {
		dir = filepath.Join(o.LogDir, name+"_"+strings.ToLower(rand.Text()[:suffixLength]))
		err = os.Mkdir(dir, 0o777)
	}

	if err != nil {
		return "", err
	}

	o.runDirs[name] = dir

	return dir, nil
}

func filteredLog(attemptDir string, stream Streams) string {
	return filepath.Join(attemptDir, "filtered_"+stream.logName())
}

// router says where each stream of one attempt goes.
type router struct {
	Output

	world      launcher.World
	attemptDir string // empty if no logs are kept
	teePrefix  string // a template
}

// logFile returns the path of one of a rank's files, or "" if no logs are kept.
func (r router) logFile(local int, name string) string {
	if r.attemptDir == "" {
		return ""
	}

	return filepath.Join(r.attemptDir, strconv.Itoa(local), name)
}

func (r router) route(local int, stream Streams) launcher.Route {
	isTeed := r.Tee != nil && r.Tee(local)&stream != 0
	isRedirected := r.Redirect != nil && r.Redirect(local)&stream != 0
	isFilteredOut := len(r.Console) > 0 && !slices.Contains(r.Console, local)

	route := launcher.Route{
		File:   r.logFile(local, stream.logName()),
		Hidden: isFilteredOut || (isRedirected && !isTeed),
	}

	switch rank := r.world.FirstRank + local; {
	case r.Tag:
		route.Tag = fmt.Sprintf("[%s:%d] ", launcher.Hostname(), rank)
	case r.TagRank:
		route.Tag = fmt.Sprintf("[%d] ", rank)
	case isTeed:
		route.Tag = substitute(r.teePrefix, map[string]string{
			"role_name":  cmp.Or(r.world.Role, "default"),
			"rank":       strconv.Itoa(rank),
			"local_rank": strconv.Itoa(local),
		})
	}

	if words := r.Filters[stream]; len(words) > 0 && isTeed && !isFilteredOut {
		route.Filter = &launcher.Filter{File: filteredLog(r.attemptDir, stream), Words: words}
	}

	return route
}
