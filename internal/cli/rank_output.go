package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/job"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/units"
)

// rankOutputFlags say where a program's output goes.
func rankOutputFlags() []cli.Flag {
	return []cli.Flag{
		fromPET(text(runProgramFlags, "log-dir", "", "also keep each rank's output in files under `DIR`")),
		fromPET(text(runProgramFlags, "redirects", "",
			"`STREAMS` to send only to files: 1 stdout, 2 stderr, 3 both; or by local rank, as 0:1,1:2", "r")),
		fromPET(text(runProgramFlags, "tee", "",
			"`STREAMS` to send to files and, with torchrun's prefix, to the console", "t")),
		fromPET(text(runProgramFlags, "local-ranks-filter", "", "show only these local `RANKS` on the console")),
		fromPET(text(runProgramFlags, "duplicate-stdout-filters", "",
			"copy the teed lines that hold any of these `WORDS` to filtered_stdout.log")),
		fromPET(text(runProgramFlags, "duplicate-stderr-filters", "",
			"copy the teed lines that hold any of these `WORDS` to filtered_stderr.log")),
		toggle(runProgramFlags, "tag-output", "begin each line with [HOST:RANK]"),
		toggle(runProgramFlags, "prepend-rank", "begin each line with [RANK]", "l"),
	}
}

// readOutput reads rankOutputFlags.
func readOutput(c *cli.Context) (job.Output, error) {
	output := job.Output{
		Tag:     c.Bool("tag-output"),
		TagRank: c.Bool("prepend-rank"),
		LogDir:  c.String("log-dir"),
		Filters: map[job.Streams][]string{},
	}

	if words := c.String("duplicate-stdout-filters"); words != "" {
		output.Filters[job.Stdout] = splitFilters(words)
	}

	if words := c.String("duplicate-stderr-filters"); words != "" {
		output.Filters[job.Stderr] = splitFilters(words)
	}

	var err error

	readInto(c, "redirects", parseStreams, &output.Redirect, &err)
	readInto(c, "tee", parseStreams, &output.Tee, &err)
	readInto(c, "local-ranks-filter", parseLocalRanks, &output.Console, &err)

	return output, err
}

// splitFilters splits a list at its commas. As in torchrun, two commas stand for one within a word.
func splitFilters(list string) []string {
	const escapedComma = "\x00" // no argument can hold it

	words := strings.Split(strings.ReplaceAll(list, ",,", escapedComma), ",")
	for i, word := range words {
		words[i] = strings.ReplaceAll(word, escapedComma, ",")
	}

	return words
}

func parseLocalRank(text string) (int, error) {
	return units.IntBetween(0, launcher.MaxProcesses)(text)
}

func parseLocalRanks(list string) ([]int, error) {
	var ranks []int

	for item := range strings.SplitSeq(list, ",") {
		if item == "" {
			continue
		}

		rank, err := parseLocalRank(item)
		if err != nil {
			return nil, err
		}

		ranks = append(ranks, rank)
	}

	return ranks, nil
}

// parseStreams reads the streams of every rank, such as "3", or of each local rank, such as
// "0:1,1:2". It returns nil for "0", which is none.
func parseStreams(text string) (func(localRank int) job.Streams, error) {
	if text == "0" || text == "" {
		return nil, nil
	}

	const everyRank = -1

	byRank := map[int]job.Streams{}

	for item := range strings.SplitSeq(text, ",") {
		rankText, streamsText, hasRank := strings.Cut(item, ":")
		rank, errRank := parseLocalRank(rankText)

		if !hasRank {
			rank = everyRank
			streamsText = item
		}

		streams, errStreams := units.IntBetween(0, int(job.Stdout|job.Stderr))(streamsText)
		if errRank != nil || errStreams != nil {
			return nil, fmt.Errorf("%q is neither 0 to 3 nor a list such as 0:1,1:2", text)
		}

		byRank[rank] = job.Streams(streams)
	}

	return func(localRank int) job.Streams { return byRank[localRank] | byRank[everyRank] }, nil
}
