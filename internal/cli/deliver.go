package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/analyze/trace"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/atomicfile"
)

// checkOut finds out before the work whether --out can be written.
func checkOut(c *cli.Context) error {
	if !c.IsSet("out") {
		return nil
	} else if err := atomicfile.Check(c.String("out")); err != nil {
		return failure.Usagef("--out: %w; name a file in a writable directory", err)
	}
	return nil
}

// save writes a result to --out, if that was given. Without render it is always JSON.
func save[T any](c *cli.Context, result T, render func(io.Writer, string, T) error) error {
	if !c.IsSet("out") {
		return nil
	}
	format, rendered := "json", bytes.Buffer{}
	if render != nil && filepath.Ext(c.String("out")) == ".html" {
		format = "html"
	}
	if err := renderer(format, result, render)(&rendered); err != nil {
		return err
	}
	return atomicfile.Write(c.String("out"), rendered.Bytes())
}

// show prints a result as text or, with its warnings in the log, as JSON.
func show[T any](in *invocation, c *cli.Context, result T, warnings []string, render func(io.Writer, string, T) error) error {
	if in.console.hideProgress(); !c.Bool("json") {
		return render(in.stdout, "text", result)
	}
	for _, warning := range warnings {
		in.log.Warn(warning)
	}
	return in.printJSON(result)
}

// renderer writes a value as JSON, or has render write it in another format.
func renderer[T any](format string, value T, render func(io.Writer, string, T) error) func(io.Writer) error {
	return func(w io.Writer) error {
		if format == "json" {
			return writeJSON(w, value)
		}
		return render(w, format, value)
	}
}

// publish sends a whole report, or nothing, to --out or standard output.
func (in *invocation) publish(c *cli.Context, render func(io.Writer) error) error {
	var rendered bytes.Buffer
	if err := render(&rendered); err != nil {
		return err
	} else if !c.IsSet("out") {
		_, err = rendered.WriteTo(in.stdout)
		return err
	}
	return atomicfile.Write(c.String("out"), rendered.Bytes())
}

// inputAt returns the input that a path would replace: one of the files, or a rank's trace or a sweep's manifest in one of the directories.
func inputAt(path string, inputs []string) string {
	target, err := os.Stat(path)
	if err != nil {
		return ""
	}
	for _, input := range inputs {
		if inside := filepath.Join(input, filepath.Base(path)); trace.IsRankFile(inside) || archive.IsManifest(inside) {
			if info, err := os.Stat(inside); err == nil && os.SameFile(info, target) {
				return inside
			}
		}
		if info, err := os.Stat(input); err == nil && os.SameFile(info, target) {
			return input
		}
	}
	return ""
}

var formatByExtension = map[string]string{".md": "markdown", ".csv": "csv", ".json": "json", ".html": "html"}

func formatOf(c *cli.Context) string {
	if c.Bool("json") {
		return "json"
	}
	format := strings.ToLower(c.String("format"))
	return cmp.Or(formatByExtension["."+format], format)
}

func formatFlags(formats string) []cli.Flag {
	return []cli.Flag{
		text(outputFlags, "format", "", "`FORMAT`: "+formats+" (default: by --out's ending, else text)"),
		toggle(outputFlags, "json", "the same as --format json"),
		text(outputFlags, "out", "", "write to `PATH` instead of standard output", "o"),
	}
}

// chooseFormat reads the flags of formatFlags, and checks --out for publish.
func chooseFormat(c *cli.Context, known ...string) (string, error) {
	format := cmp.Or(formatOf(c), formatByExtension[filepath.Ext(c.String("out"))], "text")
	if !slices.Contains(known, format) {
		return "", failure.Unknown("format", format, known)
	} else if input := inputAt(c.String("out"), wordsOf(c)); input != "" {
		return "", failure.Usagef("--out would overwrite %s, which is being read; name another file", input)
	}
	return format, checkOut(c)
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (in *invocation) printJSON(value any) error { return writeJSON(in.stdout, value) }
