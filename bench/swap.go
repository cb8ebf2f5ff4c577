package main

import "github.com/gorun/gorun/tests/kit"

// swapRate compares the ways of switching working sets with the bus's two-way rate, which the first case measures.
func swapRate(on device) {
	result := must(kit.Measure("swap", "--device", string(on), "--steps", "7"))
	ceiling := result.Cases[0].Metrics["two-way"].Median

	for _, c := range result.Cases {
		percent := 100 * c.Metrics["two-way"].Median / ceiling
		pinnedMiB := c.Metrics["pinned"].Max

		verdict := ""
		if c.Name == "duplex" && on == cuda {
			verdict = target("80% with at most 1024 MiB", percent >= 80 && pinnedMiB <= 1024)
		}
		show(c.Name, "%.1f ms, out %.1f and in %.1f GB/s, %.1f%% of the ceiling, %.0f MiB pinned %s",
			c.Metrics["switch"].Median, c.Metrics["out"].Median, c.Metrics["in"].Median, percent, pinnedMiB, verdict)
	}
}
