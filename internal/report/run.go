package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

// Run writes one run's result as text: the answer for each case, what was run, and then each case's details.
func Run(w io.Writer, r *results.Result) error {
	var out strings.Builder
	if r.Workload == collectivesWorkload {
		writeLines(&out, "", collectivesHeadline(r))
		writeRunSetup(&out, r)
		writeCollectives(&out, r)
	} else {
		for _, c := range r.Cases {
			writeLines(&out, "", caseHeadline(r, c))
		}
		writeRunSetup(&out, r)
		for _, c := range r.Cases {
			out.WriteString("\n")
			writeCase(&out, r.Device, c)
		}
	}
	writeRunNotes(&out, r)

	_, err := io.WriteString(w, out.String())
	return err
}

// caseHeadline gives a case's answer in one line: how fast, whether correct, and whether any rank lags.
func caseHeadline(r *results.Result, c results.Case) string {
	name := fullCaseName(r.Workload, c.Name)
	if c.Skipped != "" {
		return name + ": skipped"
	}
	if c.Wrong != "" {
		return name + ": WRONG ANSWER"
	}

	speed := formatRounded(meanStepMS(c)) + " ms per step on average"
	return name + ": " + joinNonEmpty(", ", speed, verificationText(c), stragglersText(c))
}

// meanStepMS returns the slowest rank's mean step, which is the job's elapsed time divided by its steps. A median
// would miss the pauses of a throttled job.
func meanStepMS(c results.Case) float64 {
	slowest := 0.0
	for _, rank := range c.Ranks {
		slowest = max(slowest, rank.MSPerStep.Mean)
	}
	return slowest
}

func verificationText(c results.Case) string {
	switch {
	case c.Wrong != "":
		return "WRONG ANSWER, so these times are invalid"
	case c.Verified == nil:
		return "not verified"
	}
	return "verified"
}

// stragglersText names a case's stragglers. It is empty for a single rank.
func stragglersText(c results.Case) string {
	if len(c.Ranks) < 2 {
		return ""
	}
	if len(c.Stragglers) == 0 {
		return "no straggler found"
	}

	lateMS := 0.0
	for _, rank := range c.Ranks {
		lateMS = max(lateMS, rank.LateMS)
	}

	ranks := rendezvous.NameRanks(c.Stragglers)
	if len(c.Stragglers) == 1 {
		return fmt.Sprintf("%s is a straggler (%s ms late)", ranks, formatRounded(lateMS))
	}
	return fmt.Sprintf("%s are stragglers (up to %s ms late)", ranks, formatRounded(lateMS))
}

func writeRunSetup(out *strings.Builder, r *results.Result) {
	out.WriteString("\n")
	writeLines(out, "workload    ", r.Workload+", "+units.Count(r.WorldSize, "rank"))
	if len(r.Params) > 0 {
		writeLines(out, "parameters  ", formatPairs(r.Params))
	}
	writeLines(out, "device      ", r.Device.String())
	writeLines(out, "interposer  ", describeInterposer(r.Interposer))
}

func writeRunNotes(out *strings.Builder, r *results.Result) {
	var notes []string
	if r.Device.Kind == deviceCPU {
		notes = append(notes, CPUNotice+" Default sizes are smaller on the CPU.")
	}

	// Ranks that share a GPU already have a warning of their own.
	contended := slices.ContainsFunc(r.Cases, func(c results.Case) bool { return c.Contended })
	if contended && r.Device.RanksPerGPU <= 1 {
		notes = append(notes, "The ranks share the host's CPUs, so their times include any wait for one.")
	}

	if len(notes) > 0 || len(r.Warnings) > 0 {
		out.WriteString("\n")
	}
	writeLines(out, "", notes...)
	writeLines(out, "warning: ", r.Warnings...)
}
