package sweep

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/internal/measure/archive"
	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/units"
)

// enterOriginalDirectory changes to the working directory in which a saved sweep began. If that is
// gone, or the sweep spans nodes, it stays here, and [Experiment.checkSources] decides.
func (r *Request) enterOriginalDirectory(say func(string)) error {
	if !archive.HasSweep(r.Out) {
		return nil
	}

	saved, err := archive.Load(r.Out)
	if err != nil {
		return err
	}

	if len(saved.Manifest.Sources) != 1 {
		return nil
	}

	original := saved.Manifest.Sources[0].Directory
	if isSameDirectory(original, ".") {
		return nil
	}

	out, err := filepath.Abs(r.Out)
	if err != nil {
		return err
	}

	if canEnter := os.Chdir(original) == nil; !canEnter {
		return nil
	}

	r.Out = out
	say(fmt.Sprintf("continuing in %s, where the sweep began", original))

	return os.Setenv("PWD", original)
}

func isSameDirectory(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)

	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// resume makes the experiment continue the sweep that is saved at path, if there is one, and returns
// its trials. It refuses if the two would not measure the same thing. Only the number of rounds may
// change, and only upwards.
func (e *Experiment) resume(path string) ([]results.Trial, error) {
	if !archive.HasSweep(path) {
		return nil, nil
	}

	saved, err := archive.Load(path)
	if err != nil {
		return nil, err
	}

	before := saved.Manifest

	change := cmp.Or(
		checkMachine(before, e.Manifest),
		checkOptions(before, e.Manifest),
		checkLibraries(saved, e.Manifest),
		checkCells(before, e.Manifest),
		e.checkSources(saved),
	)
	if change != nil {
		return nil, failure.Usagef("cannot resume: %w; restore it, or start a new sweep with another --out", change)
	}

	e.continueManifest(before)
	e.node.Say(describeSaved(saved.Trials))

	return saved.Trials, nil
}

// continueManifest carries over what a resumed sweep keeps, and warns of changes that it tolerates.
func (e *Experiment) continueManifest(before results.Manifest) {
	now := &e.Manifest

	if before.Gorun != now.Gorun {
		e.warn(fmt.Sprintf("the sweep was begun by gorun %s and continued by %s", before.Gorun, now.Gorun))
	}

	if before.Host != now.Host || before.Device.Driver != now.Device.Driver {
		e.warn("the sweep was continued on another host or driver")
	}

	e.warn(before.Warnings...)

	now.Seed = before.Seed
	now.Started = before.Started

	if now.Rounds <= before.Rounds {
		now.Rounds = before.Rounds
		now.Options = before.Options
	}
}

func describeSaved(trials []results.Trial) string {
	text := units.Count(len(trials), "trial") + " are saved already"

	if failed := len(trials) - len(successful(trials)); failed > 0 {
		text += fmt.Sprintf("; %d failed, and their rounds will be run again", failed)
	}

	return text
}

func successful(trials []results.Trial) []results.Trial {
	return slices.DeleteFunc(slices.Clone(trials), func(t results.Trial) bool { return t.Error != "" })
}

func checkMachine(before, now results.Manifest) error {
	// Sweeps that record no sources also named the CPU driver for a program that was given no driver.
	wasMislabelled := len(before.Sources) == 0 && before.Device.Kind == "cpu" && now.Device.Kind == results.NoDevice
	isSameDevice := before.Device.Kind == now.Device.Kind && before.Device.Name == now.Device.Name

	if !isSameDevice && !wasMislabelled {
		return fmt.Errorf("the device was %s and is now %s", before.Device.Name, now.Device.Name)
	}

	if before.Nodes != now.Nodes {
		return fmt.Errorf("it ran on %s and now has %d", units.Count(max(1, before.Nodes), "node"), max(1, now.Nodes))
	}

	return nil
}

func checkOptions(before, now results.Manifest) error {
	names := slices.Concat(slices.Sorted(maps.Keys(before.Options)), slices.Sorted(maps.Keys(now.Options)))

	for _, name := range names {
		if name != "rounds" && !slices.Equal(before.Options[name], now.Options[name]) {
			return fmt.Errorf("%s was %q and is now %q", name, before.Options[name], now.Options[name])
		}
	}

	return nil
}

// checkLibraries refuses a changed library. One under which no trial has succeeded may be repaired,
// because it has no figures to mix with.
func checkLibraries(saved *archive.Sweep, now results.Manifest) error {
	if len(saved.Manifest.Variants) != len(now.Variants) {
		return errors.New("the number of interposers has changed")
	}

	sameContent := func(a, b results.Library) bool { return a.SHA256 == b.SHA256 }

	for _, t := range successful(saved.Trials) {
		variant := now.Variants[t.Variant]

		if !slices.EqualFunc(saved.Manifest.Variants[t.Variant].Libraries, variant.Libraries, sameContent) {
			return fmt.Errorf("the library of interposer %s has changed", variant.Label)
		}
	}

	return nil
}

// checkCells compares the cells as JSON, because a whole number that was saved comes back as a float.
func checkCells(before, now results.Manifest) error {
	cellsBefore, errBefore := json.Marshal(before.Cells)
	cellsNow, errNow := json.Marshal(now.Cells)

	if err := errors.Join(errBefore, errNow); err != nil {
		return err
	}

	if !bytes.Equal(cellsBefore, cellsNow) {
		return errors.New("the workloads' defaults or the rank counts have changed")
	}

	return nil
}

// checkSources refuses code that has changed on any node. As with a library, code may be repaired
// until a trial has succeeded.
func (e *Experiment) checkSources(saved *archive.Sweep) error {
	if len(successful(saved.Trials)) == 0 {
		return nil
	}

	before, now := saved.Manifest.Sources, e.Manifest.Sources

	if len(before) == 0 && e.Request.isProgram() {
		e.warn("the sweep did not record its directory or its program, so gorun could not check that they are the same")
	}

	for node := range min(len(before), len(now)) {
		err := e.checkSource(before[node], now[node])
		if err != nil && len(now) > 1 {
			return fmt.Errorf("on node %d, %w", node, err)
		}

		if err != nil {
			return err
		}
	}

	return nil
}

// checkSource compares one node's directory and files. A changed file that is not code gets only a
// warning, since it may be the program's own output.
func (e *Experiment) checkSource(before, now results.Source) error {
	if before.Directory != now.Directory && !isSameDirectory(before.Directory, now.Directory) {
		change := fmt.Sprintf("the working directory was %s and is now %s", before.Directory, now.Directory)

		// A single node gets here only if the old directory is gone. Several can go back to theirs.
		if e.Request.isProgram() && e.nodes.Count() > 1 {
			return errors.New(change)
		}

		e.warn("when the sweep was resumed, " + change)
	}

	for _, old := range before.Files {
		var current results.SourceFile
		if i := slices.IndexFunc(now.Files, func(f results.SourceFile) bool { return f.Name == old.Name }); i >= 0 {
			current = now.Files[i]
		}

		switch {
		case current.SHA256 != old.SHA256 && old.IsCode:
			return fmt.Errorf("%s has changed", old.Name)
		case current.SHA256 != old.SHA256:
			e.warn(old.Name + " had changed when the sweep was resumed; if it is an input, the rounds are not alike")
		case current.Path != old.Path && e.Request.isProgram():
			// Two virtual environments have the same python, and different packages.
			return fmt.Errorf("%s was %s and is now %s", old.Name, old.Path, current.Path)
		}
	}

	return nil
}
