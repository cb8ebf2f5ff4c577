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

// collectivesWorkload has cases named OPERATION/BYTES, each followed by OPERATION/BYTES/in-place if there is one.
const collectivesWorkload = "collectives"

const collectivesHeader = `#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)
`

// writeCollectives writes nccl-tests' table, which people know and tools read.
func writeCollectives(out *strings.Builder, r *results.Result) {
	current := ""
	for i, c := range r.Cases {
		parts := strings.Split(c.Name, "/")
		if len(parts) == 1 {
			writeCase(out, c)
		}
		if len(parts) != 2 {
			continue
		}
		operation := parts[0]
		if operation != current {
			current = operation
			fmt.Fprintf(out, "\n# Collective: %s, %s\n%s", plain(operation), units.Count(r.WorldSize, "rank"), collectivesHeader)
		}
		size, _ := strconv.Atoi(parts[1])
		count, reduction, root := size/4, "none", -1
		if slices.Contains([]string{"all-gather", "reduce-scatter", "all-to-all"}, operation) {
			count /= r.WorldSize
		}
		if strings.Contains(operation, "reduce") {
			reduction = "sum"
		} else if operation == "broadcast" {
			root = 0
		}
		fmt.Fprintf(out, "%12d  %12d  %8s  %6s  %6d%s", size, count, "float", reduction, root, collectiveColumns(c))
		if i+1 < len(r.Cases) && r.Cases[i+1].Name == c.Name+"/in-place" {
			out.WriteString(collectiveColumns(r.Cases[i+1]))
		}
		out.WriteString("\n")
	}
	for _, c := range r.Cases {
		if isSized := strings.Contains(c.Name, "/"); isSized && len(c.Stragglers) > 0 {
			fmt.Fprintf(out, "# stragglers in %s: %s\n", plain(c.Name), rendezvous.NameRanks(c.Stragglers))
		}
		if c.Trace != "" {
			fmt.Fprintf(out, "# trace of %s: %s\n", plain(c.Name), plain(c.Trace))
		}
	}
}

func collectiveColumns(c results.Case) string {
	return fmt.Sprintf("  %7.2f  %6.2f  %6.2f  %6d", c.Metrics["time"].Median, c.Metrics["algbw"].Median, c.Metrics["busbw"].Median, c.WrongValues)
}
