package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

func (in *invocation) readOutput(c *cli.Context) (output job.Output, err error) {
	output.Tag, output.LogDir = c.Bool("tag-output"), c.String("log-dir")
	if output.Redirect, err = read(c, "redirects", parseStreams); err != nil {
		return output, err
	}
	if output.Tee, err = read(c, "tee", parseStreams); err != nil {
		return output, err
	}
	for text := range strings.FieldsFuncSeq(c.String("local-ranks-filter"), func(r rune) bool { return r == ',' }) {
		rank, err := units.IntBetween(0, launcher.MaxProcesses)(text)
		if err != nil {
			return output, failure.Usagef("--local-ranks-filter: %w", err)
		}
		output.Console = append(output.Console, rank)
	}
	if output.LogDir == "" && (output.Redirect != nil || output.Tee != nil) {
		if output.LogDir, err = os.MkdirTemp("", "gorun-logs-"); err != nil {
			return output, failure.Usagef("no place for the logs (%w); pass --log-dir", err)
		}
		in.say("logs are in %s", output.LogDir)
	}
	if output.LogDir != "" {
		if output.LogDir, err = filepath.Abs(output.LogDir); err == nil {
			err = os.MkdirAll(output.LogDir, 0o777)
		}
		if err != nil {
			return output, failure.Usagef("--log-dir: %w; name a writable directory", err)
		}
	}
	return output, nil
}

// parseStreams reads "3", or "0:1,1:2". It returns nil for "0", which is none.
func parseStreams(text string) (func(int) job.Streams, error) {
	if text == "0" || text == "" {
		return nil, nil
	}
	const every = -1
	byRank := map[int]job.Streams{}
	for item := range strings.SplitSeq(text, ",") {
		rankText, streamsText, hasRank := strings.Cut(item, ":")
		rank, errRank := units.IntBetween(0, launcher.MaxProcesses)(rankText)
		if !hasRank {
			rank, streamsText = every, rankText
		}
		streams, errStreams := units.IntBetween(0, 3)(streamsText)
		if errRank != nil || errStreams != nil {
			return nil, fmt.Errorf("%q is neither 0 to 3 nor a list such as 0:1,1:2", text)
		}
		byRank[rank] = job.Streams(streams)
	}
	return func(rank int) job.Streams { return byRank[rank] | byRank[every] }, nil
}
