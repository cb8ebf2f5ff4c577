package tenants

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	changesMagic = 0x316d696c726f67 // "gorlim1"

	// lockTimeout is how long another `gorun gpu limit` may keep a file, which it needs for microseconds.
	lockTimeout = time.Second
)

// changesRecord is a job's limits file, as native/interposer/core/changes.h defines it.
type changesRecord struct {
	Magic  uint64
	Job    uint64
	Serial uint64

	// Each of these is 0 if it has not been changed.
	MemoryBytes     uint64
	ComputePercent  uint32
	PriorityPlusOne uint32
}

// writeChange lays a change over the job's earlier ones, and returns its serial number. A job has
// one limits file for each /dev/shm that its processes see. None is written unless all can be.
func (j *job) writeChange(change changesRecord) (uint64, error) {
	var (
		files  []*os.File
		latest changesRecord
	)

	for _, p := range j.processes {
		file, err := p.openLimits()
		if err != nil {
			return 0, err
		}
		defer file.Close()

		if slices.ContainsFunc(files, func(other *os.File) bool { return isSameFile(file, other) }) {
			continue
		}

		record, err := lockAndRead(file, j.id)
		if err != nil {
			return 0, err
		}

		if record.Serial >= latest.Serial {
			latest = record
		}

		files = append(files, file)
	}

	latest.Serial++
	latest.MemoryBytes = cmp.Or(change.MemoryBytes, latest.MemoryBytes)
	latest.ComputePercent = cmp.Or(change.ComputePercent, latest.ComputePercent)
	latest.PriorityPlusOne = cmp.Or(change.PriorityPlusOne, latest.PriorityPlusOne)

	for _, file := range files {
		if err := binary.Write(io.NewOffsetWriter(file, 0), binary.NativeEndian, latest); err != nil {
			return 0, err
		}
	}

	return latest.Serial, nil
}

// openLimits opens the limits file that the process has made. It never creates one, so a tenant
// cannot lead root to write anywhere else.
func (p *process) openLimits() (*os.File, error) {
	path := fmt.Sprintf("%s%d/%016x.v1.limits", privateDirPrefix, p.UID, p.Job)

	// A container's /dev/shm can be reached only through /proc, which may be refused where the plain path is not.
	file, errThroughProc := p.openOwnFile(fmt.Sprintf("/proc/%d/root%s", p.localPID, path))
	if errThroughProc == nil {
		return file, nil
	}

	file, err := p.openOwnFile(path)

	switch {
	case err == nil:
		return file, nil
	case errors.Is(err, fs.ErrPermission), errors.Is(errThroughProc, fs.ErrPermission):
		return nil, errors.New("permission denied; only root and the job's own user may")
	case p.localPID == 0:
		return nil, errors.New("its processes are not visible from this container; " +
			"run this on the host, or in a pod with hostPID")
	default:
		return nil, fmt.Errorf("%w; the job needs a /dev/shm that it can write", err)
	}
}

// openOwnFile opens a regular file for writing, if it has the same owner as the process's status file.
func (p *process) openOwnFile(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|openFlags, 0)
	if err != nil {
		return nil, err
	}

	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Sys().(*syscall.Stat_t).Uid != p.owner {
		file.Close()

		return nil, fmt.Errorf("%s is not a file of %s's", path, userName(p.owner))
	}

	return file, nil
}

func isSameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()

	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// lockAndRead keeps other writers out until the file is closed, so that neither's change is lost.
func lockAndRead(file *os.File, jobID uint64) (changesRecord, error) {
	var record changesRecord

	deadline := time.Now().Add(lockTimeout)
	for unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		if time.Now().After(deadline) {
			return record, fmt.Errorf("another process has locked %s; try again", file.Name())
		}

		time.Sleep(applyPoll)
	}

	err := binary.Read(file, binary.NativeEndian, &record)
	if err != nil || record.Magic != changesMagic || record.Job != jobID {
		return record, fmt.Errorf("%s is damaged; the job repairs it while it runs, so try again", file.Name())
	}

	return record, nil
}
