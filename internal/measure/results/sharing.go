package results

// Sharing is how a job shares a GPU with others, apart from its memory and compute limits. The zero
// value asks for nothing.
type Sharing struct {
	// Priority is "high", "normal" or "low", or empty if none was asked for.
	Priority string `json:"gpu_priority,omitempty"`
	// Burst makes the compute limit a guarantee, and lets the job use idle time too.
	Burst bool `json:"gpu_burst,omitempty"`
	// Swap lets the job's memory leave the GPU while others need it.
	Swap bool `json:"gpu_swap,omitempty"`
}

// Words describes what was asked for, such as "high priority" and "burst".
func (s Sharing) Words() []string {
	var words []string

	if s.Priority != "" {
		words = append(words, s.Priority+" priority")
	}

	if s.Burst {
		words = append(words, "burst")
	}

	if s.Swap {
		words = append(words, "swap")
	}

	return words
}
