package sweep

import (
	"maps"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/internal/measure/archive"
)

// Command is a `gorun sweep` command line.
type Command struct {
	// Flags has the options that flags gave, and "program" for what follows "--".
	Flags Options
	// Words are the other arguments: lists of workloads or, with Resume, the sweep's directory.
	Words []string
	// File, if not nil, is the path of a YAML file.
	File   *string
	Resume bool

	// Say tells the user how things are going.
	Say func(string)
}

// Request lays the flags over the options of the file or of the saved sweep, and checks the result.
//
// When it resumes a sweep, it also changes the working directory to the one in which the sweep
// began, so that relative paths mean what they meant then.
func (c Command) Request() (*Request, error) {
	options, err := c.mergeOptions()
	if err != nil {
		return nil, err
	}

	if c.Resume && !options.has("out") {
		return nil, failure.Usagef("--resume needs the sweep's directory; add --out DIR")
	}

	request, err := options.Parse()
	if err != nil {
		return nil, err
	}

	request.Resume = c.Resume
	if c.Resume {
		if err := request.enterOriginalDirectory(c.Say); err != nil {
			return nil, err
		}
	}

	if request.isProgram() {
		request.ProgramPath, err = job.FindProgram(request.Program[0])
	}

	return request, err
}

func (c Command) mergeOptions() (Options, error) {
	given := c.givenOptions()

	options, err := c.baseOptions(given)
	if err != nil {
		return nil, err
	}

	// Both say how long to measure, so a flag for either replaces both.
	if given.has("steps") || given.has("duration") {
		delete(options, "steps")
		delete(options, "duration")
	}

	maps.Copy(options, given)

	return options, nil
}

// givenOptions returns the flags' options together with the words'.
func (c Command) givenOptions() Options {
	given := Options{}
	maps.Copy(given, c.Flags)

	mayNameDirectory := c.Resume && !given.has("out") && len(c.Words) == 1
	if mayNameDirectory && archive.HasSweep(c.Words[0]) {
		given["out"] = Option{Values: c.Words, Origin: "the sweep's directory"}

		return given
	}

	for _, word := range c.Words {
		given.AddList("workload", "the list of workloads", word)
	}

	return given
}

// baseOptions returns the options that the command line overrides: the file's or, if the command
// resumes a sweep without saying again what to run, the saved ones.
func (c Command) baseOptions(given Options) (Options, error) {
	if c.File != nil {
		return ReadFile(*c.File)
	}

	namesSubject := given.has("workload") || given.has("program")
	if !c.Resume || namesSubject || !given.has("out") {
		return Options{}, nil
	}

	dir := given["out"].Values[0]

	saved, err := archive.Load(dir)
	if err != nil {
		return nil, err
	}

	return restoreOptions(saved.Manifest.Options, dir)
}
