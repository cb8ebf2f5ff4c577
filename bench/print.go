package main

import "fmt"

// show prints one line of results.
func show(name, format string, args ...any) {
	fmt.Printf("  %-52s %s\n", name, fmt.Sprintf(format, args...))
}

// showAbsent says that a peer or an input is not on this machine, and how to provide it.
func showAbsent(name, needs string) {
	show(name, "absent: it needs %s", needs)
}

// target words a figure's target, and whether it was met.
func target(description string, met bool) string {
	if met {
		return fmt.Sprintf("(target: %s, met)", description)
	}
	return fmt.Sprintf("(target: %s, MISSED)", description)
}
