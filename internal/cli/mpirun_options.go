package cli

// This file holds the options of Open MPI's mpirun and MPICH's mpiexec that are not flags of gorun's. Each is
// rewritten as flags that are, or refused with what to use instead. They are left out of the help.

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
)

// mpirunOption says what becomes of an option.
type mpirunOption struct {
	// values is how many arguments follow the option. A first one that is KEY=VALUE counts as two.
	values int
	// rewrite returns gorun's flags. Its error says what to use instead.
	rewrite func(values []string) ([]string, error)
}

// mpirunOptions returns the options, by their names separated by spaces.
func mpirunOptions() map[string]mpirunOption {
	options := map[string]mpirunOption{
		"genv":                         {2, asVariable("--env=")},
		"env":                          {2, asVariable("--export=")},
		"mca gmca omca":                {2, rewriteMCA},
		"pmixmca gpmixmca":             {2, asVariable("--env=PMIX_MCA_")},
		"genvlist envlist":             {1, rewriteEnvList},
		"c":                            {1, asFlag("--np")},
		"pernode":                      {0, becomes("--ppn=1")},
		"map-by":                       {1, rewriteMapBy},
		"rank-by":                      {1, allowOnly(consecutiveRanks, "slot", "core")},
		"bind-to":                      {1, allowOnly(useNUMABinding, "none")},
		"q quiet":                      {0, becomes("--log-level=error")},
		"verbose":                      {0, becomes("--log-level=debug")},
		"V":                            {0, becomes("--version")},
		"allow-run-as-root":            {0, becomes()},
		"byslot":                       {0, becomes()},
		"envall genvall":               {0, becomes("--export=*")},
		"nooversubscribe":              {0, becomes("--oversubscribe=false")},
		"default-hostfile":             {1, asFlag("--hostfile")},
		"launcher bootstrap":           {1, allowOnly("name the remote shell with --rsh", "ssh")},
		"launcher-exec bootstrap-exec": {1, asFlag("--rsh")},
	}

	for names, advice := range unsupportedOptions() {
		options[names] = mpirunOption{rewrite: func([]string) ([]string, error) { return nil, errors.New(advice) }}
	}

	return options
}

const (
	useNUMABinding   = "gorun binds no rank unless --numa-binding asks it to"
	consecutiveRanks = "each node gets consecutive ranks; use -ppn to say how many"
)

// unsupportedOptions returns the advice for each option that gorun refuses.
func unsupportedOptions() map[string]string {
	return map[string]string{
		"bind-to-core bind-to-socket binding membind cpu-set cpu-list": useNUMABinding,
		"cpus-per-proc cpus-per-rank use-hwthread-cpus topolib":        useNUMABinding,
		"bynode bycore npersocket ppr rf rankfile order-nodes":         consecutiveRanks,

		"report-bindings display display-map display-allocation do-not-launch": "use --dry-run",
		"output output-filename outfile-pattern errfile-pattern":               "use --log-dir and --redirects",
		"prepend-pattern timestamp-output xml xml-file":                        "use --tag-output, -l or --tee",
		"get-stack-traces report-state-on-timeout":                             "use --hang-timeout",
		"xterm debug debugger tv gdb":                                          "use --stdin to debug a rank",
		"d debug-devel debug-daemons leave-session-attached show-progress":     "use --log-level debug",
		"enable-recovery continuous disable-auto-cleanup with-ft":              "use --max-restarts",

		"merge-stderr-to-stdout":               "write 2>&1 after the command",
		"app configfile":                       "list the programs on the command line: -n 1 A : -n 2 B",
		"genvnone envnone":                     "start gorun under `env -i`, and pass variables with -x",
		"am tune":                              "pass each parameter with --mca",
		"path prefix noprefix":                 "set PATH and LD_LIBRARY_PATH before you start gorun",
		"s preload-binary preload-files":       "copy the files to each node, or use a shared file system",
		"print-all-exitcodes":                  "gorun names the first rank that fails, and exits with its status",
		"nolocal":                              "leave this machine out of the hosts",
		"gpus-per-proc":                        "use --virtual-local-rank to show each rank one GPU",
		"iface localhost":                      "give node 0's address on that network as --master-addr",
		"rmk":                                  "under Slurm, use `srun --ntasks-per-node=1 gorun`",
		"dvm hnp ompi-server nameserver usize": "gorun offers neither spawning nor name services; use mpirun",
		"prtemca demux pmi-port enable-x disable-x": "it tunes mpirun's own workings; leave it out",
	}
}

// findMpirunOption returns the option at the start of args, if it is one and these flags are those of a job.
func findMpirunOption(args []string, flags []cli.Flag) (mpirunOption, bool) {
	name, _ := flagName(args[0])

	// gorun's own --env takes KEY=VALUE, and may be written with one dash. MPICH's -env takes KEY VALUE.
	isMPICHEnv := args[0] == "-env" && len(args) > 2 && !strings.Contains(args[1], "=")
	if (findFlag(flags, name) != nil && !isMPICHEnv) || findFlag(flags, "ppn") == nil {
		return mpirunOption{}, false
	}

	for names, option := range mpirunOptions() {
		if slices.Contains(strings.Fields(names), name) {
			return option, true
		}
	}

	return mpirunOption{}, false
}

// take removes the option and its values from the start of args, and returns gorun's flags for it.
func (o mpirunOption) take(args []string) (flags, rest []string, err error) {
	spelling, attached, hasValue := strings.Cut(args[0], "=")

	rest = args[1:]
	if hasValue {
		rest = append([]string{attached}, rest...)
	}

	var values []string

	switch {
	case o.values == 2 && len(rest) > 0 && strings.Contains(rest[0], "="):
		values = strings.SplitN(rest[0], "=", 2)
		rest = rest[1:]
	case o.values == 1 && len(rest) == 0:
		return nil, nil, failure.Usagef("%s needs a value", spelling)
	case len(rest) < o.values:
		return nil, nil, failure.Usagef("%s needs %d values", spelling, o.values)
	default:
		values = rest[:o.values]
		rest = rest[o.values:]
	}

	flags, err = o.rewrite(values)
	if err != nil {
		given := strings.Join(append([]string{spelling}, values...), " ")

		return nil, nil, failure.Usagef("gorun does not support mpirun's %s: %w", given, err)
	}

	if hasValue && o.values == 0 {
		return nil, nil, failure.Usagef("%s takes no value", spelling)
	}

	return flags, rest, nil
}

// becomes rewrites an option without values. With no flags, the option asks for what gorun does anyway.
func becomes(flags ...string) func([]string) ([]string, error) {
	return func([]string) ([]string, error) { return flags, nil }
}

func asFlag(flag string) func([]string) ([]string, error) {
	return func(values []string) ([]string, error) { return []string{flag + "=" + values[0]}, nil }
}

// asVariable rewrites KEY VALUE as the prefix and then KEY=VALUE.
func asVariable(prefix string) func([]string) ([]string, error) {
	return func(values []string) ([]string, error) { return []string{prefix + values[0] + "=" + values[1]}, nil }
}

// allowOnly accepts the values that describe what gorun does anyway.
func allowOnly(advice string, allowed ...string) func([]string) ([]string, error) {
	return func(values []string) ([]string, error) {
		if !slices.Contains(allowed, strings.ToLower(values[0])) {
			return nil, errors.New(advice)
		}

		return nil, nil
	}
}

// rewriteMCA passes a parameter on to Open MPI's library, unless it tells mpirun how to reach other hosts.
func rewriteMCA(values []string) ([]string, error) {
	switch values[0] {
	case "plm_rsh_agent", "plm_ssh_agent", "orte_rsh_agent":
		return []string{"--rsh=" + values[1]}, nil
	case "plm_rsh_args", "plm_ssh_args":
		return []string{"--rsh-args=" + values[1]}, nil
	default:
		return asVariable("--env=OMPI_MCA_")(values)
	}
}

func rewriteEnvList(values []string) ([]string, error) {
	var flags []string
	for _, name := range readList(values) {
		flags = append(flags, "--export="+name)
	}

	return flags, nil
}

// rewriteMapBy accepts the mappings that fill one node after another.
func rewriteMapBy(values []string) ([]string, error) {
	var flags []string

	mapping, oversubscribes := strings.CutSuffix(strings.ToLower(values[0]), ":oversubscribe")
	if oversubscribes {
		flags = append(flags, "--oversubscribe")
	}

	match := regexp.MustCompile(`^ppr:(\d+):node$`).FindStringSubmatch(mapping)

	switch {
	case match != nil:
		return append(flags, "--ppn="+match[1]), nil
	case strings.Contains(mapping, "pe="):
		return nil, errors.New(useNUMABinding)
	case slices.Contains([]string{"", "slot", "core", "hwthread"}, mapping):
		return flags, nil
	default:
		return nil, errors.New(consecutiveRanks)
	}
}
