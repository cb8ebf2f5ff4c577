package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/rendezvous"
	"github.com/gorun/gorun/units"
)

const (
	// collectivesWorkload names its cases OPERATION/BYTES, each followed by OPERATION/BYTES/in-place if the operation
	// has such a form. An operation that is skipped has one case, named OPERATION.
	collectivesWorkload = "collectives"
	inPlaceSuffix       = "/in-place"

	bytesPerFloat = 4
)

// collectivesHeader is that of nccl-tests.
const collectivesHeader = "" +
	"#                                                              out-of-place                       in-place\n" +
	"#       size         count      type   redop    root" +
	"     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong\n" +
	"#        (B)    (elements)                          " +
	"     (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)\n"

// collectivesHeadline gives the answer for all of the workload's many cases in one line.
func collectivesHeadline(r *results.Result) string {
	var fastest results.Case
	for _, c := range r.Cases {
		if c.Wrong != "" {
			return caseHeadline(r, c)
		}
		if c.Metrics["busbw"].Median > fastest.Metrics["busbw"].Median {
			fastest = c
		}
	}
	if fastest.Name == "" {
		return r.Workload + ": skipped"
	}

	return fmt.Sprintf("%s: bus bandwidth peaks at %s GB/s in %s, %s",
		r.Workload, formatRounded(fastest.Metrics["busbw"].Median), fastest.Name, verificationText(fastest))
}

// writeCollectives writes the table of nccl-tests, which people know and `gorun fit` reads.
func writeCollectives(out *strings.Builder, r *results.Result) {
	previousOperation := ""
	for i, c := range r.Cases {
		operation, size, hasSize := strings.Cut(c.Name, "/")
		if !hasSize {
			writeCase(out, r.Device, c)
			continue
		}
		if strings.HasSuffix(c.Name, inPlaceSuffix) {
			continue // it is on the previous case's row
		}

		if operation != previousOperation {
			writeLines(out, "\n# Collective: ", operation+", "+units.Count(r.WorldSize, "rank"))
			out.WriteString(collectivesHeader)
			previousOperation = operation
		}

		bytes, _ := strconv.Atoi(size)
		out.WriteString(operationColumns(operation, bytes, r.WorldSize) + timingColumns(c))
		if i+1 < len(r.Cases) && r.Cases[i+1].Name == c.Name+inPlaceSuffix {
			out.WriteString(timingColumns(r.Cases[i+1]))
		}
		out.WriteString("\n")
	}

	for _, c := range r.Cases {
		if len(c.Stragglers) > 0 {
			writeLines(out, "# stragglers in ", c.Name+": "+rendezvous.NameRanks(c.Stragglers))
		}
		if c.Trace != "" {
			writeLines(out, "# trace of ", c.Name+": "+c.Trace)
		}
	}
}

// operationColumns returns the columns size, count, type, redop and root.
func operationColumns(operation string, bytes, ranks int) string {
	count := bytes / bytesPerFloat
	if slices.Contains([]string{"all-gather", "reduce-scatter", "all-to-all"}, operation) {
		count /= ranks
	}

	reduction := "none"
	if strings.Contains(operation, "reduce") {
		reduction = "sum"
	}

	root := -1
	if operation == "broadcast" {
		root = 0
	}
	return fmt.Sprintf("%12d  %12d  %8s  %6s  %6d", bytes, count, "float", reduction, root)
}

// timingColumns returns the columns time, algbw, busbw and #wrong.
func timingColumns(c results.Case) string {
	return fmt.Sprintf("  %7.2f  %6.2f  %6.2f  %6d",
		c.Metrics["time"].Median, c.Metrics["algbw"].Median, c.Metrics["busbw"].Median, c.WrongValues)
}
