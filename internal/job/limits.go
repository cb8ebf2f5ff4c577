package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/gorun/gorun/internal/job/interpose"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/native/cuda"
)

const (
	// NameVariable holds the job's name, for the interposer to publish.
	NameVariable = "GORUN_JOB_NAME"

	// maxNameBytes is what a row of the node table holds.
	maxNameBytes = 64
)

// ParseName reads --job-name.
func ParseName(text string) (string, error) {
	switch {
	case strings.TrimSpace(text) == "":
		return "", errors.New("the name is empty")
	case len(text) > maxNameBytes:
		return "", fmt.Errorf("the name has %d bytes, and may have %d", len(text), maxNameBytes)
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("%q has a control character, or is not UTF-8", text)
	default:
		return text, nil
	}
}

// withJobName names the job. Without --job-name, an interposer would call it after its executable,
// which is "python" for every script. So a job under one is named after its script or workload.
func withJobName(_ context.Context, in planInput) (contribution, error) {
	name := in.request.JobName
	inherited, _ := launcher.LookupEnv(in.env, NameVariable)
	hasInterposer := in.request.Interposer.Name != interpose.None

	if name == "" && inherited == "" && hasInterposer {
		name = in.request.defaultName
		if in.program != nil {
			name = filepath.Base(cmp.Or(in.program.Name, in.program.Path))
		}
	}

	if name == "" {
		return contribution{}, nil
	}

	return contribution{env: []string{NameVariable + "=" + name}}, nil
}

// ResolveLimits turns a memory limit in percent into bytes, by the smallest of the GPUs that the job sees.
func (n *Node) ResolveLimits(ctx context.Context, request *Request) error {
	if request.Limits.MemoryPercent == 0 {
		return nil
	}

	device, err := n.Device(ctx, request.Device, request.Env)
	if err != nil {
		return err
	}

	smallest := slices.MinFunc(device.GPUs, func(a, b cuda.Device) int { return cmp.Compare(a.Memory, b.Memory) })
	request.Limits.Memory = request.Limits.On(smallest.Memory)

	return nil
}
