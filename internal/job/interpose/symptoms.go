package interpose

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"sync"
)

// Watcher passes on the ranks' output, and notes the symptoms that the interposer's plugin named.
type Watcher struct {
	output   io.Writer
	symptoms map[string]string
	overlap  int

	mu       sync.Mutex
	recent   []byte // the end of the last write, in case a symptom spans two
	warnings map[string]bool
}

// Watch returns a watcher that writes to output.
func (s *Setup) Watch(output io.Writer) *Watcher {
	w := &Watcher{output: output, symptoms: s.Symptoms, warnings: map[string]bool{}}
	for text := range s.Symptoms {
		w.overlap = max(w.overlap, len(text))
	}
	return w
}

func (w *Watcher) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.symptoms) > 0 {
		w.recent = append(w.recent, data...)
		for text, warning := range w.symptoms {
			if bytes.Contains(w.recent, []byte(text)) {
				w.warnings[warning] = true
			}
		}
		w.recent = append(w.recent[:0], w.recent[max(0, len(w.recent)-w.overlap):]...)
	}
	return w.output.Write(data)
}

// Warnings returns those that the output so far calls for.
func (w *Watcher) Warnings() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.warnings))
}
