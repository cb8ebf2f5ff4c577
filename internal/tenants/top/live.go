package top

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/clipperhouse/displaywidth"
	"github.com/gdamore/tcell/v3"
	"github.com/gdamore/tcell/v3/color"

	"github.com/gorun/gorun/internal/tenants"
)

// ErrNoTerminal says that the terminal cannot show the live view.
var ErrNoTerminal = errors.New("this terminal cannot show the live view")

// Live shows a new snapshot at each interval, until the user quits or ctx ends.
func Live(ctx context.Context, read func() tenants.Snapshot, interval time.Duration) error {
	screen, err := tcell.NewScreen()
	if err == nil {
		err = screen.Init()
	}

	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoTerminal, err)
	}

	defer screen.Fini()

	addASCIIFallbacks(screen)

	snapshots := make(chan tenants.Snapshot)
	reading, stopReading := context.WithCancel(ctx)

	defer stopReading()

	// NVML may block, and the keys must work meanwhile.
	go keepReading(reading, read, interval, snapshots)

	var v view

	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case snapshot := <-snapshots:
			v.update(snapshot)
		case event := <-screen.EventQ():
			if !v.handle(screen, event) {
				return nil
			}
		}

		if v.histories != nil {
			draw(screen, v.render(screen.Size()))
		}
	}
}

func keepReading(
	ctx context.Context, read func() tenants.Snapshot, interval time.Duration, snapshots chan<- tenants.Snapshot,
) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()

	for ctx.Err() == nil {
		select {
		case snapshots <- read():
		case <-ctx.Done():
		}

		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

// addASCIIFallbacks keeps the charts readable in a locale without Unicode.
func addASCIIFallbacks(screen tcell.Screen) {
	const ascii = "_.,-=+*#-.~^v"

	for i, r := range []rune("▁▂▃▄▅▆▇█░·…↑↓") {
		screen.RegisterRuneFallback(r, ascii[i:i+1])
	}
}

// handle acts on an event. It returns false if the view should close.
func (v *view) handle(screen tcell.Screen, event tcell.Event) bool {
	switch event := event.(type) {
	case *tcell.EventResize:
		screen.Sync()
	case *tcell.EventKey:
		_, height := screen.Size()

		return v.handleKey(event, height/2)
	case *tcell.EventError, nil: // the terminal has gone
		return false
	}

	return true
}

func (v *view) handleKey(key *tcell.EventKey, pageLines int) bool {
	switch key.Key() {
	case tcell.KeyCtrlC, tcell.KeyEscape:
		return false
	case tcell.KeyUp:
		v.scroll--
	case tcell.KeyDown:
		v.scroll++
	case tcell.KeyPgUp:
		v.scroll -= pageLines
	case tcell.KeyPgDn:
		v.scroll += pageLines
	case tcell.KeyRune:
		if key.Str() == "s" {
			v.order = (v.order + 1) % orderCount
		}

		return key.Str() != "q"
	}

	return true
}

func draw(screen tcell.Screen, lines []line) {
	screen.Clear()

	for y, cells := range lines {
		x := 0
		for _, c := range cells {
			screen.PutStrStyled(x, y, c.text, styleOf(c.tone))
			x += displaywidth.String(c.text)
		}
	}

	screen.Show()
}

func styleOf(t tone) tcell.Style {
	switch t {
	case heading:
		return tcell.StyleDefault.Bold(true)
	case faint:
		return tcell.StyleDefault.Dim(true)
	case good:
		return tcell.StyleDefault.Foreground(color.Green)
	case caution:
		return tcell.StyleDefault.Foreground(color.Olive)
	case alarm:
		return tcell.StyleDefault.Foreground(color.Maroon)
	default:
		return tcell.StyleDefault
	}
}
