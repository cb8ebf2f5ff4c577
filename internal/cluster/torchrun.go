package cluster

import (
	"maps"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
)

// PETVariable returns the variable that stands in for one of torchrun's flags, such as PET_NODE_RANK
// for "node-rank". Kubeflow and other operators configure a job through these.
func PETVariable(flag string) string {
	return "PET_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// unsupportedFlags holds the flags of torchrun that gorun does not have, each with what to do instead.
var unsupportedFlags = map[string]string{
	"virtual-local-rank":       "set CUDA_VISIBLE_DEVICES from LOCAL_RANK in the program",
	"logs-specs":               "use --log-dir, --tee and --redirects",
	"event-log-handler":        "use --log-json",
	"duplicate-stdout-filters": "search the files under --log-dir",
	"duplicate-stderr-filters": "search the files under --log-dir",
}

// CheckFlag returns an error if the name is that of a torchrun flag which gorun does not have.
func CheckFlag(name string) error {
	advice, isUnsupported := unsupportedFlags[strings.ReplaceAll(name, "_", "-")]
	if isUnsupported {
		return failure.Usagef("gorun cannot honour torchrun's --%s; %s", name, advice)
	}

	return nil
}

// CheckPETVariables returns an error if a variable asks for a torchrun flag which gorun does not have.
func CheckPETVariables(getenv func(string) string) error {
	for _, flag := range slices.Sorted(maps.Keys(unsupportedFlags)) {
		variable := PETVariable(flag)

		if value := getenv(variable); value != "" && value != "0" {
			return failure.Usagef("gorun cannot honour %s; unset it, and %s", variable, unsupportedFlags[flag])
		}
	}

	return nil
}

// CheckSignals reads --signals-to-handle, which may name only signals that gorun forwards anyway.
func CheckSignals(list string) error {
	if list == "" {
		return nil
	}

	forwarded := strings.Split(launcher.ForwardedSignals, ",")

	for name := range strings.SplitSeq(list, ",") {
		name = strings.TrimSpace(name)

		if !slices.Contains(forwarded, name) {
			return failure.Usagef("--signals-to-handle: gorun does not forward %q; it always forwards %s",
				name, strings.Join(forwarded, ", "))
		}
	}

	return nil
}
