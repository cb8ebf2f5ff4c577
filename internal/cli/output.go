package cli

// This file sends results where --json, --format and --out say.
//
// A command that measures prints its result and also saves it: see [show] and [save]. A command that
// reads files writes its report to one place: see [chooseFormat] and [invocation.publish].

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/failure/suggest"
	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/atomicfile"
)

// The formats that most reports have.
const (
	formatText = "text"
	formatJSON = "json"
	formatHTML = "html"
)

var formatByExtension = map[string]string{".md": "markdown", ".csv": "csv", ".json": formatJSON, ".html": formatHTML}

// renderFunc writes a result in a format other than JSON. Package report has one for each kind of result.
type renderFunc[T any] = func(w io.Writer, format string, result T) error

// renderer returns a function that writes the result in the format.
func renderer[T any](format string, result T, render renderFunc[T]) func(io.Writer) error {
	return func(w io.Writer) error {
		if format == formatJSON {
			return writeJSON(w, result)
		}

		return render(w, format, result)
	}
}

// checkOut finds out whether --out can be written, so that no work is done in vain.
func checkOut(c *cli.Context) error {
	if !c.IsSet("out") {
		return nil
	}

	if err := atomicfile.Check(c.String("out")); err != nil {
		return failure.Usagef("--out: %w; name a file in a writable directory", err)
	}

	return nil
}

// save writes a result to --out, if that was given: as HTML if the name ends so and there is a
// render function, else as JSON.
func save[T any](c *cli.Context, result T, render renderFunc[T]) error {
	if !c.IsSet("out") {
		return nil
	}

	format := formatJSON
	if render != nil && filepath.Ext(c.String("out")) == ".html" {
		format = formatHTML
	}

	var rendered bytes.Buffer
	if err := renderer(format, result, render)(&rendered); err != nil {
		return err
	}

	return atomicfile.Write(c.String("out"), rendered.Bytes())
}

// show prints a result as text or as JSON. Text includes the warnings; with JSON they are logged.
func show[T any](in *invocation, c *cli.Context, result T, warnings []string, render renderFunc[T]) error {
	in.console.hideProgress()

	if !c.Bool("json") {
		return render(in.stdout, formatText, result)
	}

	in.warn(warnings)

	return in.printJSON(result)
}

// formatFlags are those of a command that reads files and writes a report in one of the formats.
func formatFlags(formats string) []cli.Flag {
	return []cli.Flag{
		text(outputFlags, "format", "", "`FORMAT`: "+formats+" (default: from --out's extension, else text)"),
		toggle(outputFlags, "json", "the same as --format json"),
		text(outputFlags, "out", "", "write to `PATH` instead of standard output", "o"),
	}
}

// formatOf returns the format that --json or --format names, or "". An extension such as md counts.
func formatOf(c *cli.Context) string {
	if c.Bool("json") {
		return formatJSON
	}

	format := strings.ToLower(c.String("format"))

	return cmp.Or(formatByExtension["."+format], format)
}

// chooseFormat reads formatFlags, and checks that --out can be written and is not an input.
func chooseFormat(c *cli.Context, known ...string) (string, error) {
	out := c.String("out")

	format := cmp.Or(formatOf(c), formatByExtension[filepath.Ext(out)], formatText)
	if !slices.Contains(known, format) {
		return "", suggest.Unknown("format", format, known)
	}

	if input := inputAt(out, wordsOf(c)); input != "" {
		return "", failure.Usagef("--out would overwrite %s, which is being read; name another file", input)
	}

	return format, checkOut(c)
}

// inputAt returns the input that writing to the path would replace, or "". That is one of the
// inputs themselves, or a rank's trace or a sweep's manifest in an input directory.
func inputAt(path string, inputs []string) string {
	for _, input := range inputs {
		inside := filepath.Join(input, filepath.Base(path))
		isReadFromDirectory := trace.IsRankFile(inside) || archive.IsManifest(inside)

		if isReadFromDirectory && isSameFile(inside, path) {
			return inside
		}

		if isSameFile(input, path) {
			return input
		}
	}

	return ""
}

func isSameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)

	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// publish writes a report to --out, or else to standard output. If rendering fails, it writes nothing.
func (in *invocation) publish(c *cli.Context, render func(io.Writer) error) error {
	var rendered bytes.Buffer
	if err := render(&rendered); err != nil {
		return err
	}

	if c.IsSet("out") {
		return atomicfile.Write(c.String("out"), rendered.Bytes())
	}

	_, err := rendered.WriteTo(in.stdout)

	return err
}

func (in *invocation) print(text string) error {
	_, err := io.WriteString(in.stdout, text)

	return err
}

func (in *invocation) printJSON(value any) error {
	return writeJSON(in.stdout, value)
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")

	return encoder.Encode(value)
}

// newTable returns a writer that aligns tab-separated cells in columns, when it is flushed.
func newTable(w io.Writer) *tabwriter.Writer {
	const gap = 2

	return tabwriter.NewWriter(w, 0, 0, gap, ' ', 0)
}
