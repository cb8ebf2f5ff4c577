package trace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

const howToRecord = "give a file from `gorun --trace` or PyTorch's export_chrome_trace"

var (
	errEmpty     = errors.New("it is empty")
	errNotATrace = errors.New("it is not a trace")
)

// decoder walks a file's JSON, and hands each event to a builder.
type decoder struct {
	*scanner

	builder   *builder
	hasEvents bool
}

// rawEvent is an event's fields as they are written. One that is absent is nil.
type rawEvent struct {
	category, name, pid, tid, start, duration []byte
	// These are from its "args".
	device, stream, correlation, bytes []byte
}

// decode reads a trace, plain or gzipped.
func decode(file io.Reader, roundUS bool) (*recording, error) {
	text, err := decompress(file)
	if err != nil {
		return nil, err
	}

	d := &decoder{scanner: newScanner(text), builder: newBuilder(roundUS)}

	switch first := d.nextToken(); {
	case d.ranOut():
		return nil, errEmpty
	case first == '{':
		d.document()
	case first == '[': // Chrome's older form
		d.events()
	default:
		d.fail(fmt.Errorf("%w: it is not JSON; %s", errNotATrace, howToRecord))
	}

	if d.err != nil {
		return nil, d.err
	}

	if err := d.expectEnd(); err != nil {
		return nil, err
	}

	if !d.hasEvents {
		return nil, fmt.Errorf(`%w: it has no "traceEvents"; %s`, errNotATrace, howToRecord)
	}

	d.builder.repairs = d.repairs

	return d.builder.recording, nil
}

// nextToken returns the first byte of the next token, and makes sure that it is buffered.
func (d *decoder) nextToken() byte {
	var first byte

	d.buffered(func() { first = d.peek() })

	return first
}

// expectEnd reads to the end of the file, which also makes gzip verify its checksum.
func (d *decoder) expectEnd() error {
	d.nextToken()

	if d.ranOut() {
		return nil
	}

	d.failExpecting("the end of the file")

	return d.err
}

// document reads the top-level object.
func (d *decoder) document() {
	d.take('{')

	for isFirst := true; ; isFirst = false {
		key, found := d.nextKey(isFirst)
		if !found {
			return
		}

		if key == "traceEvents" {
			d.events()
		} else {
			d.header(key)
		}
	}
}

func (d *decoder) nextKey(isFirst bool) (key string, found bool) {
	d.buffered(func() {
		found = d.more(isFirst, '}')
		if found {
			key = string(d.key())
		}
	})

	return key, found && d.err == nil
}

// header reads the value of a top-level member other than the events.
func (d *decoder) header(key string) {
	var value []byte

	d.bufferedWithRepair(func() {
		value = d.rawValue()

		// A stray quote shows only in what follows the string.
		if next := d.peek(); next != ',' && next != '}' {
			d.failExpecting("a comma or }")
		}
	})

	if d.err != nil {
		return
	}

	if err := d.builder.setHeader(key, value); err != nil {
		d.fail(fmt.Errorf("its %q cannot be read: %w", key, err))
	}
}

func (r *recording) setHeader(key string, value []byte) error {
	switch key {
	case "gorun":
		return json.Unmarshal(value, &r.gorun)
	case "gorun_predicted":
		r.isPredicted = true
	case "baseTimeNanoseconds":
		r.baseTime, _ = parseWhole(value)
	case "distributedInfo":
		var info struct {
			Rank      json.Number `json:"rank"`
			WorldSize json.Number `json:"world_size"`
		}

		if err := json.Unmarshal(value, &info); err != nil {
			return err
		}

		rank, hasRank := parseWhole([]byte(info.Rank))
		worldSize, _ := parseWhole([]byte(info.WorldSize))

		r.rank = int(rank)
		r.hasRank = hasRank
		r.worldSize = int(worldSize)
	}

	return nil
}

// events reads the list of events.
func (d *decoder) events() {
	d.nextToken()

	if !d.take('[') {
		d.fail(fmt.Errorf(`%w: its "traceEvents" is not a list`, errNotATrace))
	}

	d.hasEvents = true

	var (
		event   rawEvent
		found   bool
		isFirst = true
	)

	readEvent := func() {
		found = d.more(isFirst, ']')
		if found {
			d.event(&event)
		}
	}

	for {
		d.bufferedWithRepair(readEvent)

		if !found || d.err != nil {
			return
		}

		d.fail(d.builder.add(&event))

		isFirst = false
	}
}

// event reads one element of the list. One that is not an object leaves e empty.
func (d *decoder) event(e *rawEvent) {
	*e = rawEvent{}

	if !d.take('{') {
		d.value()

		return
	}

	for isFirst := true; d.more(isFirst, '}'); isFirst = false {
		switch string(d.key()) {
		case "cat":
			e.category = d.value()
		case "name":
			e.name = d.nameValue()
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

func (d *decoder) arguments(e *rawEvent) {
	if !d.take('{') {
		d.value()

		return
	}

	for isFirst := true; d.more(isFirst, '}'); isFirst = false {
		key := d.key()
		value := d.value()

		switch string(key) {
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
