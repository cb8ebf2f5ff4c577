package cli

import (
	"fmt"

	"github.com/hashicorp/go-hclog"
	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/launcher"
)

var logLevels = []string{"trace", "debug", "info", "warn", "error", "off"}

// logFlags are taken by every command.
func logFlags() []cli.Flag {
	return []cli.Flag{
		text(outputFlags, "log-level", "warn", "`LEVEL` of gorun's own log: trace, debug, info, warn, error or off"),
		toggle(outputFlags, "log-json", "write gorun's own log as JSON lines"),
	}
}

// configureLog applies logFlags.
func (in *invocation) configureLog(c *cli.Context) error {
	level := hclog.LevelFromString(c.String("log-level"))
	if level == hclog.NoLevel {
		return suggest.Unknown("log level", c.String("log-level"), logLevels)
	}

	in.setLog(level, c.Bool("log-json"))

	return nil
}

func (in *invocation) setLog(level hclog.Level, asJSON bool) {
	showTime := asJSON || level <= hclog.Debug

	in.logJSON = asJSON
	in.log = hclog.New(&hclog.LoggerOptions{
		Name:        "gorun",
		Level:       level,
		Output:      in.console,
		JSONFormat:  asJSON,
		DisableTime: !showTime,
	})

	// The user's gorun cannot put a host's name before a line of JSON.
	if asJSON && in.assigned.IsAgents() {
		in.log = in.log.With("host", launcher.Hostname())
	}

	// A workload's plugin is started before the flags are parsed, since it has flags of its own.
	if in.node != nil {
		in.node.Log = in.log
	}
}

// say tells the user how things are going, on standard error.
func (in *invocation) say(format string, args ...any) {
	message := fmt.Sprintf(format, args...)

	switch {
	case in.logJSON:
		in.log.Log(max(in.log.GetLevel(), hclog.Info), message)
	case in.log.GetLevel() <= hclog.Warn:
		fmt.Fprintf(in.console, "gorun: %s\n", message)
	}
}

// warn logs each of a result's warnings.
func (in *invocation) warn(warnings []string) {
	for _, warning := range warnings {
		in.log.Warn(warning)
	}
}
