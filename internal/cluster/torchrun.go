package cluster

import (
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

// CheckLogging reads --logs-specs and --event-log-handler. They name Python classes, so gorun takes
// only their defaults.
func CheckLogging(logsSpecs, eventLogHandler string) error {
	if logsSpecs != "" && logsSpecs != "default" {
		return failure.Usagef("gorun cannot honour torchrun's --logs-specs %s; use --log-dir, --tee and --redirects",
			logsSpecs)
	}

	if eventLogHandler != "" && eventLogHandler != "null" {
		return failure.Usagef("gorun cannot honour torchrun's --event-log-handler %s; use --log-json", eventLogHandler)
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
