package interposers

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// saveSettings writes the file from which a process of the job inherits the variables that it has lost, as one does
// under `env -u`. native/interposer/core/settings.h describes the format.
func saveSettings(env map[string]string) error {
	var text strings.Builder
	text.WriteString("GORUN_SETTINGS=1\nGORUN_SETTINGS_FIXED=1\n")

	for _, name := range slices.Sorted(maps.Keys(env)) {
		firstLine, _, _ := strings.Cut(env[name], "\n")
		fmt.Fprintf(&text, "%s=%s\n", name, firstLine)
	}

	path := env["CUDA_DEVICE_MEMORY_SHARED_CACHE"] + ".gorun.env"
	if err := os.WriteFile(path, []byte(text.String()), 0o644); err != nil {
		return fmt.Errorf("cannot save the job's limits: %w", err)
	}

	return nil
}
