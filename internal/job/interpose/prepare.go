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

	"github.com/gorun/gorun/failure"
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
func Prepare(ctx context.Context, plugin *host.Client, spec Request, limits Limits, env []string, scratch *launcher.Scratch) (*Setup, error) {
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
			return failure.Usagef("there is no library at the absolute path %s; check the path", library)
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
