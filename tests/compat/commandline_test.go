package compat

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

// commands are the words that precede flags. The first stands for a run of a workload or a program.
var commands = []string{
	"", "list", "doctor", "sweep", "isolate", "hunt", "report", "compare", "trace", "fit", "plugin new", "plugin check",
}

var (
	// flagLine matches the spellings that start a line of help, such as "--nproc N, -n N".
	flagLine = regexp.MustCompile(`(?m)^ {3}(--.*?)(?: {2}|$)`)
	// flagSpelling matches one of them, and the placeholder of a flag that takes a value.
	flagSpelling = regexp.MustCompile(`(?:^|, |\[ )(--?[a-z][\w-]*)( [^,\s]+)?`)
)

// flagsInHelp returns a command line for each spelling of each flag, such as "sweep --rounds=VALUE".
func flagsInHelp(t *testing.T) []string {
	var lines []string
	for _, command := range commands {
		help := gorun(t, append(strings.Fields(command), "--help")...)

		for _, line := range flagLine.FindAllStringSubmatch(help, -1) {
			for _, spelling := range flagSpelling.FindAllStringSubmatch(line[1], -1) {
				name, placeholder := spelling[1], spelling[2]
				if placeholder != "" {
					name += "=VALUE"
				}
				lines = append(lines, strings.TrimSpace(command+" "+name))
			}
		}
	}
	return lines
}

// parses reports whether gorun gets as far as a --help at the end of the command line. It does not if a flag is
// unknown, if a switch is given a value, or if a flag takes the --help for its value.
func parses(commandLine string) bool {
	output := runGorun(nil, append(strings.Fields(commandLine), "--help")...)
	return output.Status == 0 && strings.Contains(output.Stdout, "--log-level")
}

func TestEveryReleasedFlagIsAccepted(t *testing.T) {
	t.Parallel()

	for _, wrong := range []string{"--no-such-flag", "sweep --no-such-flag", "sweep --json=VALUE", "sweep --rounds"} {
		if parses(wrong) {
			t.Fatalf("`gorun %s --help` succeeds, so this test cannot tell which flags exist", wrong)
		}
	}

	for _, commandLine := range released(t, "flags.txt", flagsInHelp(t)) {
		if !parses(commandLine) {
			t.Errorf("`gorun %s` was released, and is now refused", commandLine)
		}
	}
}

func TestBuiltInPluginsKeepTheirCasesAndParameters(t *testing.T) {
	t.Parallel()

	type plugin struct {
		Name   string
		Cases  []string
		Params []struct {
			Name, Type string
			Choices    []string
		}
	}
	var list struct{ Workloads, Interposers []plugin }
	if err := json.Unmarshal([]byte(gorun(t, "list", "--json")), &list); err != nil {
		t.Fatal(err)
	}

	var features []string
	for _, plugin := range append(list.Workloads, list.Interposers...) {
		features = append(features, plugin.Name)
		for _, name := range plugin.Cases {
			features = append(features, fmt.Sprintf("%s case %s", plugin.Name, name))
		}

		for _, param := range plugin.Params {
			features = append(features, fmt.Sprintf("%s param %s %s", plugin.Name, param.Name, param.Type))
			for _, choice := range param.Choices {
				features = append(features, fmt.Sprintf("%s param %s choice %s", plugin.Name, param.Name, choice))
			}
		}
	}
	checkOnlyGrows(t, "builtins.txt", features)
}

func TestRanksKeepTheirVariables(t *testing.T) {
	t.Parallel()

	// `env -i` leaves only the variables that gorun sets.
	output := runCommand(t, "env", "-i", "HOME="+t.TempDir(), "CUDA_VISIBLE_DEVICES=", checkout()+"/bin/gorun",
		"--nproc", "2", "--interposer", "optimized", "--gpu-memory", "1g", "--gpu-compute", "50", "/usr/bin/env")

	var names []string
	for _, match := range regexp.MustCompile(`(?m)^(\w+)=`).FindAllStringSubmatch(output, -1) {
		names = append(names, match[1])
	}
	checkOnlyGrows(t, "variables.txt", names)
}
