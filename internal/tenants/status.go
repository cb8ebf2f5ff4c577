package tenants

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sys/unix"
)

// The status file, as native/interposer/status/record.h defines it.
const (
	statusMagic  = 0x31617473726f67 // "gorsta1"
	statusSuffix = ".v1.status"
	maxGPUs      = 32

	flagBursts       = 1
	flagIsDisabled   = 2
	flagIsScheduled  = 4
	flagDefaultCache = 8
)

type processRecord struct {
	Magic         uint64
	Job           uint64
	StartedAt     int64
	UpdatedAt     int64
	ChangesSerial uint64
	PID           int32
	UID           uint32
	Priority      uint32
	Flags         uint32
	GPUCount      uint32
	_             uint32
	Name          [64]byte
	Namespace     [64]byte
	Pod           [256]byte
}

type gpuRecord struct {
	UUID              [48]byte
	Model             [64]byte
	TotalBytes        uint64
	LimitBytes        uint64
	UsedBytes         uint64
	SwappedBytes      uint64
	FixedBytes        uint64
	Refusals          uint64
	ComputeNS         uint64
	ThrottledNS       uint64
	RecentComputeNS   uint64
	RecentThrottledNS uint64
	RecentNS          uint64
	ComputePercent    uint32
	NVMLPID           uint32
}

const (
	// maxEntries bounds the work that a tenant can cause by filling a directory.
	maxEntries = 1 << 15
	// maxBytes is beyond any GPU, and so low that sums of it cannot overflow.
	maxBytes = 1 << 44
	// stoppedAfter is how old a living process's figures are when it counts as stopped.
	stoppedAfter = time.Second
	// maxStatusBytes is more than a status file with every GPU has.
	maxStatusBytes = 8 << 10

	// openFlags keep a link, a FIFO or a terminal under a file's name from doing any harm.
	openFlags = unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
)

// process is a living process, as its status file describes it.
type process struct {
	processRecord
	gpus []gpuRecord

	path      string
	owner     uint32 // of the file
	localPID  int    // in this process's namespace; 0 if it is not visible here
	isStopped bool
}

func (p *process) has(flag uint32) bool {
	return p.Flags&flag != 0
}

// readProcesses returns the living processes in the directories, and a warning for each directory
// that exists but cannot be read.
func readProcesses(dirs []string) (processes []*process, warnings []string) {
	buffer := make([]byte, maxStatusBytes)

	for _, dir := range dirs {
		names, err := listDir(dir)

		isAnotherUsers := errors.Is(err, fs.ErrPermission) && strings.HasPrefix(dir, privateDirPrefix)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !isAnotherUsers {
			warnings = append(warnings, "some tenants may be missing: "+printable(err.Error()))
		}

		for _, name := range names {
			if !strings.HasSuffix(name, statusSuffix) {
				continue
			}

			if p := readProcess(filepath.Join(dir, name), buffer); p != nil {
				processes = append(processes, p)
			}
		}
	}

	return processes, warnings
}

func listDir(dir string) ([]string, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	names, err := file.Readdirnames(maxEntries)

	switch {
	case errors.Is(err, io.EOF):
		return nil, nil
	case len(names) == maxEntries:
		return names, fmt.Errorf("only the first %d files in %s were read", maxEntries, dir)
	default:
		return names, err
	}
}

// readProcess returns nil unless the file is a whole status file whose process lives.
func readProcess(path string, buffer []byte) *process {
	fd, err := unix.Open(path, unix.O_RDONLY|openFlags, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)

	var info unix.Stat_t
	if err := unix.Fstat(fd, &info); err != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil
	}

	// Only a write lock conflicts with this one, and only one who may write the file can take that.
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock); err != nil || lock.Type == unix.F_UNLCK {
		return nil
	}

	length, err := unix.Pread(fd, buffer, 0)
	if err != nil {
		return nil
	}

	p := decodeProcess(buffer[:length])
	if p == nil {
		return nil
	}

	p.path = path
	p.owner = info.Uid
	p.localPID = max(int(lock.Pid), 0)
	p.isStopped = p.UpdatedAt < monotonicNow()-int64(stoppedAfter)

	return p
}

func decodeProcess(data []byte) *process {
	p := &process{}

	length, err := binary.Decode(data, binary.NativeEndian, &p.processRecord)
	if err != nil || p.Magic != statusMagic || p.GPUCount > maxGPUs {
		return nil
	}

	p.gpus = make([]gpuRecord, p.GPUCount)
	if _, err := binary.Decode(data[length:], binary.NativeEndian, p.gpus); err != nil {
		return nil
	}

	return p
}

// monotonicNow reads the clock that the interposer writes times by.
func monotonicNow() int64 {
	var now unix.Timespec

	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it fails only for an unknown clock

	return now.Nano()
}

// textOf returns a record's field as text that is safe to show.
func textOf(field []byte) string {
	text, _, _ := bytes.Cut(field, []byte{0})

	return printable(strings.TrimSpace(string(text)))
}

// printable replaces what a terminal would act on, and bytes that are not UTF-8.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}

		return unicode.ReplacementChar
	}, text)
}

func bytesOf(field uint64) int64 {
	return int64(min(field, maxBytes))
}
