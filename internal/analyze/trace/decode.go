package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const (
	maxEvents = 50_000_000
	// maxLanes bounds the threads and the streams, and maxNameBytes the distinct names together.
	maxLanes     = 1 << 16
	maxNameBytes = 256 << 20
)

var (
	errEmpty     = errors.New("it is empty")
	errNotATrace = errors.New("it is not a trace")
)

// decoder turns a file's JSON into a recording.
type decoder struct {
	*scanner
	*recording
	roundUS   bool
	hasEvents bool

	nameIndex   map[string]int32
	nameBytes   int
	threadIndex map[string]int32
	threadKey   []byte
	streamIndex map[streamID]int32
}

func decode(file io.Reader, roundUS bool) (*recording, error) {
	text, err := expand(file)
	if err != nil {
		return nil, err
	}
	d := &decoder{
		scanner: newScanner(text), recording: &recording{}, roundUS: roundUS,
		nameIndex: map[string]int32{}, threadIndex: map[string]int32{}, streamIndex: map[streamID]int32{},
	}
	var opener byte
	switch d.whole(func() { opener = d.peek() }); {
	case d.drained && errors.Is(d.err, errTruncated):
		return nil, errEmpty
	case opener == '{':
		d.document()
	case opener == '[': // Chrome's older form
		d.events()
	default:
		d.fail(fmt.Errorf("%w: it is not JSON; give a file from `gorun --trace` or PyTorch's export_chrome_trace", errNotATrace))
	}
	if d.err != nil {
		return nil, d.err
	}
	// Reading to the end also has gzip check its sum.
	if d.whole(func() { d.peek() }); d.err == nil {
		d.unexpected("the end of the file")
	}
	if !d.drained || !errors.Is(d.err, errTruncated) {
		return nil, d.err
	} else if !d.hasEvents {
		return nil, fmt.Errorf(`%w: it has no "traceEvents"; give a file from `+"`gorun --trace`"+` or PyTorch's export_chrome_trace`, errNotATrace)
	}
	return d.recording, nil
}

func (d *decoder) document() {
	d.take('{')
	for first, more := true, true; more && d.err == nil; first = false {
		var key string
		d.whole(func() {
			if more = d.more(first, '}'); more {
				key = string(d.key())
				d.peek()
			}
		})
		if more && key == "traceEvents" {
			d.events()
		} else if more {
			var value []byte
			if d.whole(func() { value = d.verbatim() }); d.err == nil {
				d.fail(d.header(key, value))
			}
		}
	}
}

func (d *decoder) header(key string, value []byte) (err error) {
	switch key {
	case "gorun":
		err = json.Unmarshal(value, &d.own)
	case "baseTimeNanoseconds":
		d.base, _ = parseWhole(value)
	case "distributedInfo":
		var info struct {
			Rank      json.Number `json:"rank"`
			WorldSize json.Number `json:"world_size"`
		}
		err = json.Unmarshal(value, &info)
		rank, hasRank := parseWhole([]byte(info.Rank))
		worldSize, _ := parseWhole([]byte(info.WorldSize))
		d.rank, d.hasRank, d.worldSize = int(rank), hasRank, int(worldSize)
	}
	if err != nil {
		return fmt.Errorf("its %q cannot be read: %w", key, err)
	}
	return nil
}

func (d *decoder) events() {
	if !d.take('[') {
		d.fail(fmt.Errorf(`%w: its "traceEvents" is not a list`, errNotATrace))
	}
	d.hasEvents = true
	var e eventText
	for first, more := true, true; more && d.err == nil; first = false {
		d.whole(func() {
			if more = d.more(first, ']'); more {
				d.event(&e)
			}
		})
		if more && d.err == nil {
			d.add(&e)
		}
	}
}

// eventText holds an event's fields as they are written.
type eventText struct {
	category, name, pid, tid, start, duration []byte
	device, stream, correlation, bytes        []byte
}

func (d *decoder) event(e *eventText) {
	*e = eventText{}
	if !d.take('{') {
		d.value()
		return
	}
	for first := true; d.more(first, '}'); first = false {
		switch string(d.key()) {
		case "cat":
			e.category = d.value()
		case "name":
			e.name = d.value()
		case "pid":
			e.pid = d.value()
		case "tid":
			e.tid = d.value()
		case "ts":
			e.start = d.value()
		case "dur":
			e.duration = d.value()
		case "args":
			d.arguments(e)
		default:
			d.value()
		}
	}
}

func (d *decoder) arguments(e *eventText) {
	if !d.take('{') {
		d.value()
		return
	}
	for first := true; d.more(first, '}'); first = false {
		switch key, value := d.key(), d.value(); string(key) {
		case "device":
			e.device = value
		case "stream":
			e.stream = value
		case "correlation":
			e.correlation = value
		case "bytes":
			e.bytes = value
		}
	}
}

func (d *decoder) add(e *eventText) {
	category := categoryOf(e.category)
	if e.duration == nil || category == ignored {
		return
	}
	when, ok := parseSpan(e.start, e.duration, d.roundUS)
	if !ok {
		d.unusable++
		return
	}
	name := d.internName(e.name)
	correlation, _ := parseWhole(e.correlation)
	stream, hasStream := parseWhole(e.stream)
	switch {
	case len(d.host)+len(d.gpu)+len(d.steps) == maxEvents:
		d.fail(fmt.Errorf("it is over the limit of %d million events; record fewer steps", maxEvents/1_000_000))
	case category == kernel || category == transfer || (hasStream && category != driverCall):
		device, _ := parseWhole(e.device)
		size, _ := parseWhole(e.bytes)
		event := gpuEvent{
			span: when, correlation: correlation, bytes: size, name: name, stream: d.internStream(streamID{device, stream}),
			class: d.names[name].class, isWork: category == kernel || category == transfer,
		}
		if category == transfer {
			event.class = Memory
		}
		d.gpu = append(d.gpu, event)
	case category == syncMarker:
	case d.names[name].isStep:
		d.steps = append(d.steps, step{span: when, name: name, thread: d.internThread(e)})
	default:
		d.host = append(d.host, hostEvent{when, correlation, name, d.internThread(e), category == driverCall})
	}
}

func (d *decoder) internName(written []byte) int32 {
	index, known := d.nameIndex[string(written)]
	if !known {
		const entryBytes = 100 // so that very many short names count too
		if d.nameBytes += entryBytes + len(written); d.nameBytes > maxNameBytes {
			d.fail(fmt.Errorf("its distinct names are over the limit of %d MiB; record fewer steps", maxNameBytes>>20))
		}
		index = int32(len(d.names))
		d.nameIndex[string(written)], d.names = index, append(d.names, classify(unescape(written)))
	}
	return index
}

func (d *decoder) internThread(e *eventText) int32 {
	const longestID = 64
	d.threadKey = append(append(d.threadKey[:0], e.pid[:min(len(e.pid), longestID)]...), '/')
	d.threadKey = append(d.threadKey, e.tid[:min(len(e.tid), longestID)]...)
	index, known := d.threadIndex[string(d.threadKey)]
	if !known {
		index = d.newLane(len(d.threadIndex), "threads")
		d.threadIndex[string(d.threadKey)] = index
	}
	return index
}

func (d *decoder) internStream(id streamID) int32 {
	index, known := d.streamIndex[id]
	if !known {
		index = d.newLane(len(d.streams), "streams")
		d.streamIndex[id], d.streams = index, append(d.streams, id)
	}
	return index
}

func (d *decoder) newLane(count int, noun string) int32 {
	if count == maxLanes {
		d.fail(fmt.Errorf("it is over the limit of %d %s", maxLanes, noun))
	}
	return int32(count)
}
