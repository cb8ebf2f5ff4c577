package interpose

import (
	"fmt"
	"strconv"
	"strings"
)

// hamiName is the plugin that loads the real HAMi-core.
const hamiName = "hami"

// HAMiCapWarning returns a warning if HAMi cannot enforce a memory cap in a process that has this
// CUDA_VISIBLE_DEVICES, and otherwise "".
//
// HAMi-core counts an allocation under the GPU's entry in that list, read as a number, but checks the
// sum under the GPU's CUDA ordinal. So a cap holds only where each entry equals its position.
func HAMiCapWarning(interposer Request, limits Limits, visibleDevices string) string {
	if interposer.Name != hamiName || limits.MemoryBytes == 0 || visibleDevices == "" {
		return ""
	}

	for ordinal, entry := range strings.Split(visibleDevices, ",") {
		// HAMi reads a UUID as 0, which is also what Atoi gives with its error.
		index, _ := strconv.Atoi(strings.TrimSpace(entry))
		if index == ordinal {
			continue
		}

		return fmt.Sprintf("HAMi will not enforce the memory cap with CUDA_VISIBLE_DEVICES=%s: "+
			"it counts CUDA device %d's allocations as device %d's; "+
			"unset that variable (--mps rewrites it, and --virtual-local-rank sets it), or use --interposer optimized",
			visibleDevices, ordinal, index)
	}

	return ""
}
