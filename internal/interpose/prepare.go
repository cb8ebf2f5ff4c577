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

	"github.com/gorun/gorun/internal/exit"
	"github.com/gorun/gorun/internal/probe"
	"github.com/gorun/gorun/internal/units"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
)

// Setup is an interposer prepared for one job. The zero value is no interposer.
type Setup struct {
	Libraries []string
	Env       []string // LD_PRELOAD included
	Warnings  []string
	Symptoms  map[string]string
	Model     bool

	plugin *host.Client
	limits Limits
	dir    string
}

// Prepare asks the plugin how to run a job whose environment is otherwise env.
func Prepare(ctx context.Context, plugin *host.Client, spec Spec, limits Limits, env []string, scratch *launcher.Scratch) (*Setup, error) {
	options, err := plugin.Resolve(spec.Options, false)
	if err != nil {
		return nil, err
	}
	dir, err := scratch.Subdir()
	if err != nil {
		return nil, err
	}
	prepared, err := plugin.Prepare(ctx, &pluginpb.PrepareRequest{
		Options: options.Text(), MemoryBytes: limits.MemoryBytes, ComputePercent: int32(limits.ComputePercent), ScratchDir: dir,
	})
	if err != nil {
		return nil, err
	}
	s := &Setup{
		Libraries: prepared.GetPreload(), Warnings: prepared.GetWarnings(), Symptoms: prepared.GetSymptoms(),
		Model: plugin.Description.GetModel(), plugin: plugin, limits: limits, dir: dir,
	}
	for _, key := range slices.Sorted(maps.Keys(prepared.GetEnv())) {
		s.Env = append(s.Env, key+"="+prepared.GetEnv()[key])
	}
	if err := s.addPreload(env, scratch); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", plugin.Plugin, err), s.Release(ctx))
	}
	return s, nil
}

// addPreload puts the libraries before those that are preloaded already, such as jemalloc.
func (s *Setup) addPreload(env []string, scratch *launcher.Scratch) error {
	var preload []string
	for _, library := range s.Libraries {
		if _, err := os.Stat(library); err != nil || !filepath.IsAbs(library) {
			return exit.Usagef("there is no library at the absolute path %s; check the path", library)
		}
		if err := checkSharedObject(library); err != nil {
			return err
		}
		alias, err := scratch.Alias(library)
		if err != nil {
			return err
		}
		preload = append(preload, alias)
	}
	if len(preload) == 0 {
		return nil
	}
	if inherited, _ := launcher.LookupEnv(slices.Concat(env, s.Env), "LD_PRELOAD"); inherited != "" {
		preload = append(preload, inherited)
	}
	s.Env = append(s.Env, "LD_PRELOAD="+strings.Join(preload, ":"))
	return nil
}

// Release tells the plugin that the job has ended. It does so even if ctx is cancelled.
func (s *Setup) Release(ctx context.Context) error {
	if s.plugin == nil {
		return nil
	}
	return errors.Join(s.plugin.Release(context.WithoutCancel(ctx), s.dir), os.RemoveAll(s.dir))
}

// Probe runs a short process under the interposer, to prove that it intercepts: a lookup leads into
// its library, or its cap shows in cuMemGetInfo.
func (s *Setup) Probe(ctx context.Context, env []string, deviceMemory int64, scratch *launcher.Scratch) (intercepts bool, warnings []string, err error) {
	question, hasCap := probe.Lookups, s.limits.MemoryBytes != 0 && s.limits.MemoryBytes < deviceMemory
	if hasCap {
		question = probe.LookupsAndCap
	}
	report, err := probe.Ask(ctx, question, launcher.MergeEnv(env, s.Env), scratch)
	if report.OutOfMemory {
		return false, nil, exit.Usagef("under %s not even a CUDA context can fit in %s (%s); raise --gpu-memory, or free the GPU",
			s.plugin.Plugin, units.FormatSize(s.limits.MemoryBytes), report.Error)
	} else if err == nil && report.Error != "" {
		err = errors.New(report.Error)
	}
	if err != nil {
		return false, nil, fmt.Errorf("under %s: %w", s.plugin.Plugin, err)
	}
	capShows := hasCap && report.TotalMemory <= s.limits.MemoryBytes
	intercepts = capShows || slices.ContainsFunc(report.Providers, func(provider string) bool { return among(s.Libraries, provider) })
	if !intercepts {
		warnings = append(warnings, fmt.Sprintf("%s loads but intercepts no CUDA call made as the CUDA runtime makes it, "+
			"so these figures say nothing of its cost; it must hook dlsym and cuGetProcAddress", s.plugin.Plugin))
	} else if hasCap && !capShows && !s.Model { // a model has said that it keeps no limit
		warnings = append(warnings, fmt.Sprintf("%s was asked for a cap of %s, but cuMemGetInfo reports %s; the cap may not be kept",
			s.plugin.Plugin, units.FormatSize(s.limits.MemoryBytes), units.FormatSize(report.TotalMemory)))
	}
	return intercepts, warnings, nil
}

// among reports whether path is one of the files, under any name.
func among(files []string, path string) bool {
	info, err := os.Stat(path)
	return err == nil && slices.ContainsFunc(files, func(file string) bool {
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
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), err
}
