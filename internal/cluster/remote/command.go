package remote

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
)

// localhost is the one host that is started without a remote shell.
const localhost = "localhost"

// defaultSSHOptions ask for no password, since many hosts would ask at once, and give up on a host that is down.
const defaultSSHOptions = "-T -x -o BatchMode=yes -o ConnectTimeout=10"

// Shell is the remote shell. The zero value is ssh.
type Shell struct {
	Command string // --rsh
	Args    string // --rsh-args
}

// commandLine puts the user's options before the default ones, since ssh keeps the first value of each.
func (s Shell) commandLine() string {
	command := strings.TrimSpace(s.Command)
	args := strings.TrimSpace(s.Args)

	switch {
	case command == "":
		return "ssh " + args + " " + defaultSSHOptions
	case args == "":
		return command
	case isProgram(command):
		return launcher.Quote(command) + " " + args
	default:
		return command + " " + args
	}
}

func isProgram(name string) bool {
	_, err := exec.LookPath(name)

	return err == nil
}

// startAgentScript runs the gorun at the path $0, which hosts with a shared file system have, or else the host's own.
const startAgentScript = `test -x "$0" && exec "$0" "$@"; exec gorun "$@"`

// agentCommand returns the command that starts an agent on the host.
func agentCommand(shell Shell, host string) ([]string, error) {
	gorun, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("gorun needs /proc to find itself: %w", err)
	}

	if host == localhost {
		return append([]string{gorun}, AgentArgs...), nil
	}

	command, err := splitRemoteShell(shell.commandLine())
	if err != nil {
		return nil, err
	}

	// The user's login shell may be csh or fish, so the script is left to sh.
	onHost := launcher.Quote(slices.Concat([]string{"exec", "/bin/sh", "-c", startAgentScript, gorun}, AgentArgs)...)

	return append(command, host, onHost), nil
}

// splitRemoteShell returns the words of --rsh, to which arguments can be added. Like git's GIT_SSH_COMMAND, it may
// use the shell's quotes and variables.
func splitRemoteShell(command string) ([]string, error) {
	if isProgram(command) {
		return []string{command}, nil
	}

	words := strings.Fields(command)

	if strings.ContainsAny(command, `'"\$~`) || strings.Contains(words[0], "=") {
		return []string{"/bin/sh", "-c", command + ` "$@"`, "sh"}, nil
	}

	if _, err := exec.LookPath(words[0]); err != nil {
		return nil, failure.Usagef("the remote shell: %w; install it, or name another with --rsh", err)
	}

	return words, nil
}
