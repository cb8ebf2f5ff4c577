package trace

import "fmt"

// These limits bound the memory that one file can take.
const (
	maxEvents    = 50_000_000
	maxThreads   = 1 << 16
	maxStreams   = 1 << 16
	maxNameBytes = 256 << 20 // of the distinct names together
)

// builder turns raw events into a recording. It stores each distinct name, thread and stream once.
type builder struct {
	*recording

	roundUS bool
	err     error // the first limit that was passed

	nameIndex   map[string]int32
	nameBytes   int
	threadIndex map[string]int32
	threadKey   []byte // reused, so that a lookup does not allocate
	streamIndex map[streamID]int32
	// classes caches the class of each name that a GPU event has.
	classes map[int32]Class
}

func newBuilder(roundUS bool) *builder {
	return &builder{
		recording:   &recording{},
		roundUS:     roundUS,
		nameIndex:   map[string]int32{},
		threadIndex: map[string]int32{},
		streamIndex: map[streamID]int32{},
		classes:     map[int32]Class{},
	}
}

// add records an event, unless the analysis has no use for it. It fails if the file has passed a limit.
func (b *builder) add(e *rawEvent) error {
	category := categoryOf(e.category)
	if e.duration == nil || category == ignored {
		return nil
	}

	when, isValid := parseSpan(e.start, e.duration, b.roundUS)
	if !isValid {
		b.badTimes++

		return nil
	}

	if b.eventCount() == maxEvents {
		return fmt.Errorf("it is over the limit of %d million events; record fewer steps", maxEvents/1_000_000)
	}

	name := b.internName(e.name)
	correlation, _ := parseWhole(e.correlation)
	stream, hasStream := parseWhole(e.stream)

	isWork := category == kernel || category == transfer
	isOnGPU := isWork || (hasStream && category != driverCall)

	switch {
	case isOnGPU:
		device, _ := parseWhole(e.device)
		size, _ := parseWhole(e.bytes)

		b.gpu = append(b.gpu, gpuEvent{
			span:        when,
			correlation: correlation,
			bytes:       size,
			name:        name,
			stream:      b.internStream(streamID{device, stream}),
			class:       b.classOf(name, category),
			isWork:      isWork,
		})
	case category == syncMarker: // of a whole context, on no stream
	case b.names[name].isStep:
		b.steps = append(b.steps, step{span: when, name: name, thread: b.internThread(e)})
	default:
		b.host = append(b.host, hostEvent{
			span:        when,
			correlation: correlation,
			name:        name,
			thread:      b.internThread(e),
			inDriver:    category == driverCall,
			isOperator:  category == operator,
		})
	}

	return b.err
}

func (b *builder) classOf(name int32, category category) Class {
	if category == transfer {
		return Memory
	}

	class, isKnown := b.classes[name]
	if !isKnown {
		class = classifyKernel(b.names[name].text)
		b.classes[name] = class
	}

	return class
}

func (b *builder) internName(written []byte) int32 {
	// What a name costs besides its text, so that very many short ones count too.
	const overheadBytes = 100

	if index, isKnown := b.nameIndex[string(written)]; isKnown {
		return index
	}

	b.nameBytes += overheadBytes + len(written)
	if b.nameBytes > maxNameBytes {
		b.err = fmt.Errorf("its distinct names are over the limit of %d MiB; record fewer steps", maxNameBytes>>20)
	}

	index := int32(len(b.names))
	b.nameIndex[string(written)] = index
	b.names = append(b.names, newEventName(unescape(written)))

	return index
}

func (b *builder) internThread(e *rawEvent) int32 {
	const maxIDBytes = 64

	b.threadKey = append(b.threadKey[:0], e.pid[:min(len(e.pid), maxIDBytes)]...)
	b.threadKey = append(b.threadKey, '/')
	b.threadKey = append(b.threadKey, e.tid[:min(len(e.tid), maxIDBytes)]...)

	if index, isKnown := b.threadIndex[string(b.threadKey)]; isKnown {
		return index
	}

	if len(b.threadIndex) == maxThreads {
		b.err = fmt.Errorf("it is over the limit of %d threads", maxThreads)
	}

	index := int32(len(b.threadIndex))
	b.threadIndex[string(b.threadKey)] = index

	return index
}

func (b *builder) internStream(id streamID) int32 {
	if index, isKnown := b.streamIndex[id]; isKnown {
		return index
	}

	if len(b.streams) == maxStreams {
		b.err = fmt.Errorf("it is over the limit of %d streams", maxStreams)
	}

	index := int32(len(b.streams))
	b.streamIndex[id] = index
	b.streams = append(b.streams, id)

	return index
}
