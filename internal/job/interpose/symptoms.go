package interpose

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"sync"
)

// Watcher passes the ranks' output on, and looks in it for the symptoms that the interposer's plugin named.
type Watcher struct {
	output         io.Writer
	symptoms       map[string]string
	longestSymptom int

	mu       sync.Mutex
	tail     []byte // the end of the last write, in case a symptom spans two
	warnings map[string]bool
}

// Watch returns a watcher that writes to output.
func (s *Setup) Watch(output io.Writer) *Watcher {
	watcher := &Watcher{output: output, symptoms: s.Symptoms, warnings: map[string]bool{}}
	for text := range s.Symptoms {
		watcher.longestSymptom = max(watcher.longestSymptom, len(text))
	}

	return watcher
}

func (w *Watcher) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()

	if len(w.symptoms) > 0 {
		w.search(data)
	}

	return w.output.Write(data)
}

func (w *Watcher) search(data []byte) {
	w.tail = append(w.tail, data...)

	for text, warning := range w.symptoms {
		if bytes.Contains(w.tail, []byte(text)) {
			w.warnings[warning] = true
		}
	}

	w.tail = slices.Delete(w.tail, 0, max(0, len(w.tail)-w.longestSymptom))
}

// Warnings returns those that the output so far calls for.
func (w *Watcher) Warnings() []string {
	w.mu.Lock()
	defer w.mu.Unlock()

	return slices.Sorted(maps.Keys(w.warnings))
}
