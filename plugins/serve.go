package plugins

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/gorun/gorun/plugins/pluginpb"
)

const (
	// deadlineMargin ends a call's waits a little before gorun gives up on the call, so that their errors,
	// which name the missing ranks, reach it.
	deadlineMargin = time.Second
	// minTimeoutForMargin is the least time that a call must have left to spare the margin.
	minTimeoutForMargin = 4 * deadlineMargin
)

// ServeWorkload serves the workload to gorun, and returns when gorun has finished with it.
func ServeWorkload(workload Workload) {
	service := &workloadServer{workload: workload}

	if path := os.Getenv(stacksVariable); path != "" {
		go serveStacks(path, &service.progress)
	}

	serve(func(server *grpc.Server) {
		pluginpb.RegisterWorkloadServer(server, service)
	})
}

// ServeInterposer serves the interposer to gorun, and returns when gorun has finished with it.
func ServeInterposer(interposer Interposer) {
	serve(func(server *grpc.Server) {
		pluginpb.RegisterInterposerServer(server, &interposerServer{interposer: interposer})
	})
}

func serve(register func(*grpc.Server)) {
	if os.Getenv(pluginpb.Handshake.MagicCookieKey) != pluginpb.Handshake.MagicCookieValue {
		fmt.Fprintf(os.Stderr, "%s is a gorun plugin, which gorun starts; try: gorun plugin check %[1]s\n", os.Args[0])
		os.Exit(1)
	}

	syscall.CloseOnExec(pluginpb.HandshakeFD)
	handshake := os.NewFile(pluginpb.HandshakeFD, "handshake")

	// go-plugin prints its handshake to os.Stdout, and then replaces both standard streams. Point it at the
	// handshake's descriptor, and restore the streams before the plugin's own code runs.
	stdout, stderr := os.Stdout, os.Stderr
	os.Stdout = handshake
	restoreStreams := sync.OnceFunc(func() {
		os.Stdout, os.Stderr = stdout, stderr
	})

	thread := make(pluginThread)
	go thread.run(restoreStreams)

	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: pluginpb.Handshake,
		Plugins:         pluginpb.Set(register),
		Logger:          hclog.New(&hclog.LoggerOptions{Name: "plugin", Level: hclog.Warn, Output: stderr}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			options = append(options, grpc.MaxRecvMsgSize(pluginpb.MaxMessage), grpc.UnaryInterceptor(thread.intercept))
			return grpc.NewServer(options...)
		},
	})

	runtime.KeepAlive(handshake) // or its finalizer would close the descriptor early
}

// pluginThread is the queue of the one OS thread that runs all of the plugin author's functions.
type pluginThread chan func()

func (t pluginThread) run(beforeCall func()) {
	runtime.LockOSThread()

	for call := range t {
		beforeCall()
		call()
	}
}

// intercept is a gRPC interceptor that moves gorun's calls to the thread.
func (t pluginThread) intercept(
	ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler,
) (response any, err error) {
	// go-plugin's own calls, such as Shutdown, must not wait behind a step.
	if !strings.HasPrefix(info.FullMethod, "/gorun.") {
		return handler(ctx, request)
	}

	ctx, cancel := withDeadlineMargin(ctx)
	defer cancel()

	done := make(chan struct{})
	call := func() {
		response, err = handler(ctx, request)
		close(done)
	}

	select {
	case t <- call:
		<-done
		return response, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func withDeadlineMargin(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, hasDeadline := ctx.Deadline()
	if !hasDeadline || time.Until(deadline) <= minTimeoutForMargin {
		return ctx, func() {}
	}

	return context.WithDeadline(ctx, deadline.Add(-deadlineMargin))
}
