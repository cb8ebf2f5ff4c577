package interpose

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gorun/gorun/failure"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// Setup is an interposer prepared for one job. The zero value is no interposer.
type Setup struct {
	// Libraries are the files to preload, as the plugin named them.
	Libraries []string
	// Preloads are the same files, under names that LD_PRELOAD will not split.
	Preloads []string
	// Variables configure the libraries, as KEY=VALUE.
	Variables []string
	Warnings  []string
	// Symptoms maps text that a rank may print to the warning that it calls for.
	Symptoms map[string]string
	// Model says that the library only imitates another's cost, and enforces no limit.
	Model bool

	plugin *host.Client
	limits Limits
	dir    string
}

// Prepare asks the plugin how to run one job under its interposer. The caller must release the setup.
func Prepare(
	ctx context.Context, plugin *host.Client, request Request, limits Limits, scratch *launcher.Scratch,
) (*Setup, error) {
	options, err := plugin.Resolve(request.Options, false)
	if err != nil {
		return nil, err
	}

	if flags := limits.MissingFlags(plugin.Description.GetGpuFeatures()); len(flags) > 0 {
		return nil, failure.Usagef("%s does not support %s; `gorun list` shows which interposers do",
			plugin.Plugin, strings.Join(flags, " or "))
	}

	dir, err := scratch.Subdir()
	if err != nil {
		return nil, err
	}

	prepared, err := plugin.Prepare(ctx, &pluginpb.PrepareRequest{
		Options:        options.Text(),
		MemoryBytes:    limits.MemoryBytes,
		ComputePercent: int32(limits.ComputePercent),
		ScratchDir:     dir,
		Priority:       limits.Priority,
		Burst:          limits.Burst,
		Swap:           limits.Swap,
	})
	if err != nil {
		return nil, err
	}

	setup := &Setup{
		Libraries: prepared.GetPreload(),
		Warnings:  prepared.GetWarnings(),
		Symptoms:  prepared.GetSymptoms(),
		Model:     plugin.Description.GetModel(),
		plugin:    plugin,
		limits:    limits,
		dir:       dir,
	}

	for _, key := range slices.Sorted(maps.Keys(prepared.GetEnv())) {
		setup.Variables = append(setup.Variables, key+"="+prepared.GetEnv()[key])
	}

	for _, library := range setup.Libraries {
		preload, err := preloadName(library, scratch)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", plugin.Plugin, err), setup.Release(ctx))
		}

		setup.Preloads = append(setup.Preloads, preload)
	}

	return setup, nil
}

// preloadName checks that the loader can use a library, and returns its name for LD_PRELOAD.
func preloadName(library string, scratch *launcher.Scratch) (string, error) {
	if _, err := os.Stat(library); err != nil || !filepath.IsAbs(library) {
		return "", failure.Usagef("there is no library at the absolute path %s; check the path", library)
	}

	if err := checkSharedObject(library); err != nil {
		return "", err
	}

	return scratch.Alias(library)
}

// Apply returns the environment of a process under the interposer, for a caller that has no launch plan.
func (s *Setup) Apply(env []string) []string {
	return WithPreloads(launcher.MergeEnv(env, s.Variables), s.Preloads)
}

// WithPreloads returns the environment with the libraries in LD_PRELOAD, before any that are there
// already, such as jemalloc.
func WithPreloads(env, libraries []string) []string {
	if len(libraries) == 0 {
		return env
	}

	preload := strings.Join(libraries, ":")
	if inherited, _ := launcher.LookupEnv(env, "LD_PRELOAD"); inherited != "" {
		preload += ":" + inherited
	}

	return launcher.MergeEnv(env, []string{"LD_PRELOAD=" + preload})
}

// releaseGrace is how long a plugin has to clean up after a job that is being stopped.
const releaseGrace = 3 * time.Second

// Release tells the plugin that the job has ended. It does so even if ctx is cancelled, but then
// waits only for releaseGrace.
func (s *Setup) Release(ctx context.Context) error {
	if s.plugin == nil {
		return nil
	}

	callCtx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)

	disarm := context.AfterFunc(ctx, func() {
		time.AfterFunc(releaseGrace, func() { cancel(context.Cause(ctx)) })
	})
	defer disarm()

	err := s.plugin.Release(callCtx, s.dir)

	return errors.Join(err, os.RemoveAll(s.dir))
}

// containsFile reports whether path is one of the files, under any name.
func containsFile(files []string, path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}

	return slices.ContainsFunc(files, func(file string) bool {
		other, err := os.Stat(file)

		return err == nil && os.SameFile(info, other)
	})
}

// Hash returns a file's SHA-256, in hexadecimal.
func Hash(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()

	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}

	return hex.EncodeToString(hash.Sum(nil)), nil
}
