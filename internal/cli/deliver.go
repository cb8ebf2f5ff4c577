package cli

import (
	"bytes"
	"io"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/gorun/gorun/internal/atomicfile"
	"github.com/gorun/gorun/internal/exit"
)

// checkOut finds out before the work whether --out can be written.
func checkOut(c *cli.Context) error {
	if !c.IsSet("out") {
		return nil
	} else if err := atomicfile.Check(c.String("out")); err != nil {
		return exit.Usagef("--out: %w; name a file in a writable directory", err)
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
