package fit

import (
	"regexp"
	"strings"
)

// normaliseText gives every line a newline, and undoes what an editor, Markdown or `mpirun --xml` does to a table.
func normaliseText(text string) string {
	return strings.NewReplacer(
		"\r\n", "\n",
		"\r", "\n",
		"−", "-",
		"|", " ",
		"&#010;", " ",
		"</stdout>", " ",
	).Replace(text)
}

// noiseFilter removes colours and NCCL's log messages from a line.
type noiseFilter struct {
	colour      *regexp.Regexp
	ncclMessage *regexp.Regexp // its group is the host's name
	gluedCell   *regexp.Regexp
}

func newNoiseFilter() *noiseFilter {
	return &noiseFilter{
		colour:      regexp.MustCompile("\x1b\\[[0-9;]*[A-Za-z]"),
		ncclMessage: regexp.MustCompile(`(?:\[\d{4}-[^\]]*\] )?(\S*):\d+:\d+ \[\d+\] (?:\S+ )?[NR]CCL [A-Z]{4}.*`),
		gluedCell:   regexp.MustCompile(`^(?:\de[+-]\d\d|-?\d+(?:\.\d+)?|N/A|sum|float|half|double)`),
	}
}

func (f *noiseFilter) remove(line string) string {
	// No row is near this long, and the patterns are slow on more.
	const maxLineBytes = 4096

	line = line[:min(len(line), maxLineBytes)]

	if strings.Contains(line, "\x1b") {
		line = f.colour.ReplaceAllString(line, "")
	}

	if !strings.Contains(line, "CCL ") {
		return line
	}

	if startsWithNCCLMessage(line) {
		return ""
	}

	match := f.ncclMessage.FindStringSubmatchIndex(line)
	if match == nil {
		return line
	}

	// A message written into a row follows a cell with no space between: "-1node7:812:845 [0] NCCL INFO".
	before, host := line[:match[0]], line[match[2]:match[3]]

	return before + f.gluedCell.FindString(host)
}

// startsWithNCCLMessage recognises "HOST:PID:TID [DEVICE]" without a pattern, since such lines can fill a log.
func startsWithNCCLMessage(line string) bool {
	first, rest, _ := strings.Cut(line, " ")
	hasDevice := len(rest) > 1 && rest[0] == '[' && isDigit(rest[1])

	// A launcher's prefix may be a time of day, followed by a rank in brackets and a row.
	return strings.Count(first, ":") >= 2 && hasDevice && strings.Count(line, "[") == 1
}

// withoutPrefix removes the copies of a launcher's prefix from the rest of a row. mpirun labels every write,
// and nccl-tests can write a row in three pieces. A copy's digits may differ, as a timestamp's do.
func withoutPrefix(text, prefix string) string {
	// A prefix without such punctuation could match a cell.
	if !strings.ContainsAny(prefix, ":]>)}") {
		return text
	}

	var kept strings.Builder

	for text != "" {
		if startsLike(text, prefix) {
			kept.WriteByte(' ')
			text = text[len(prefix):]
		} else {
			kept.WriteByte(text[0])
			text = text[1:]
		}
	}

	return kept.String()
}

// startsLike reports whether text starts with the prefix, if any digit may stand for any other.
func startsLike(text, prefix string) bool {
	if len(text) < len(prefix) {
		return false
	}

	for i := range len(prefix) {
		bothDigits := isDigit(text[i]) && isDigit(prefix[i])
		if text[i] != prefix[i] && !bothDigits {
			return false
		}
	}

	return true
}

func isDigit(c byte) bool {
	return c >= '0' && c <= '9'
}
