package launcher

import (
	"slices"
	"strconv"
	"strings"
)

// shellSafe holds the characters that a POSIX shell gives no meaning in an argument.
const shellSafe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-"

// Shell returns a shell command that starts the process. jobEnv is the plan's Env. Variables that the
// shell already has, which inherited lists, are left out.
func (s Spec) Shell(jobEnv, inherited []string) string {
	words := []string{"env"}
	if s.Dir != "" {
		words = append(words, "-C", s.Dir)
	}

	for _, entry := range MergeEnv(jobEnv, s.Env) {
		if !slices.Contains(inherited, entry) {
			words = append(words, entry)
		}
	}

	switch {
	case len(s.CPUs) > 0:
		words = append(words, "taskset", "-c", formatCPUList(s.CPUs))
	case strings.Contains(s.Path, "="):
		// env would take such a path for a variable, so a command that changes nothing goes between.
		words = append(words, "nice", "-n", "0")
	}

	words = append(words, s.Path)
	words = append(words, s.Args[1:]...)

	return Quote(words...)
}

func formatCPUList(cpus []int) string {
	numbers := make([]string, len(cpus))
	for i, cpu := range cpus {
		numbers[i] = strconv.Itoa(cpu)
	}

	return strings.Join(numbers, ",")
}

// Quote joins words so that a shell reads them back unchanged.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quoteWord(word)
	}

	return strings.Join(quoted, " ")
}

func quoteWord(word string) string {
	isPlain := word != "" && strings.Trim(word, shellSafe) == ""
	if isPlain {
		return word
	}

	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
