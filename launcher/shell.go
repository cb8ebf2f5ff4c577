package launcher

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// Shell returns a command that starts the process from a shell whose environment is inherited.
func (s Spec) Shell(jobEnv, inherited []string) string {
	words := []string{"env"}
	for _, entry := range MergeEnv(jobEnv, s.Env) {
		if !slices.Contains(inherited, entry) {
			words = append(words, quote(entry))
		}
	}
	if len(s.CPUs) > 0 {
		cpus := make([]string, len(s.CPUs))
		for i, cpu := range s.CPUs {
			cpus[i] = strconv.Itoa(cpu)
		}
		words = append(words, "taskset", "-c", strings.Join(cpus, ","))
	} else if strings.Contains(s.Path, "=") { // env would take it for a variable
		words = append(words, "nice", "-n", "0")
	}
	return strings.Join(append(words, Quote(append([]string{s.Path}, s.Args[1:]...)...)), " ")
}

// Quote writes words so that a shell reads them back unchanged.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = quote(word)
	}
	return strings.Join(quoted, " ")
}
