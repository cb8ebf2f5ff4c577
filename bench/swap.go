package main

import "github.com/gorun/gorun/tests/kit"

// swapRate sets the two ways of switching working sets against the bus's two-way rate in the same run.
func swapRate(device string) {
	result := must(kit.Measure("swap", "--device", device, "--steps", "7"))
	ceiling := result.Cases[0].Metrics["two-way"].Median
	for _, c := range result.Cases {
		m, verdict := c.Metrics, ""
		if c.Name == "duplex" && device == "cuda" {
			verdict = against("90% with at most 1024 MiB", m["two-way"].Median >= 0.9*ceiling && m["pinned"].Max <= 1024)
		}
		show(c.Name, "%.1f ms, out %.1f and in %.1f GB/s, %.1f%% of the ceiling, %.0f MiB pinned %s",
			m["switch"].Median, m["out"].Median, m["in"].Median, 100*m["two-way"].Median/ceiling, m["pinned"].Max, verdict)
	}
}
