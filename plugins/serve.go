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

// reportMargin ends a call's waits a little before gorun gives up on it, so that their errors,
// which name the missing ranks, arrive.
const reportMargin = time.Second

// ServeWorkload serves the workload to gorun, and returns when gorun has finished with it.
func ServeWorkload(workload Workload) {
	serve(func(server *grpc.Server) {
		pluginpb.RegisterWorkloadServer(server, &workloadServer{workload: workload})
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
	// go-plugin prints its handshake to os.Stdout, and then takes over both streams. Point it at the
	// handshake's descriptor, and give the streams back before the plugin's own code runs.
	stdout, stderr := os.Stdout, os.Stderr
	syscall.CloseOnExec(pluginpb.HandshakeFD)
	handshake := os.NewFile(pluginpb.HandshakeFD, "handshake")
	os.Stdout = handshake
	restoreStreams := sync.OnceFunc(func() { os.Stdout, os.Stderr = stdout, stderr })

	calls := make(chan func())
	go func() {
		runtime.LockOSThread()
		for call := range calls {
			restoreStreams()
			call()
		}
	}()
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: pluginpb.Handshake,
		Plugins:         pluginpb.Set(register),
		Logger:          hclog.New(&hclog.LoggerOptions{Name: "plugin", Level: hclog.Warn, Output: stderr}),
		GRPCServer: func(options []grpc.ServerOption) *grpc.Server {
			return grpc.NewServer(append(options, grpc.MaxRecvMsgSize(pluginpb.MaxMessage), grpc.UnaryInterceptor(onThread(calls)))...)
		},
	})
	runtime.KeepAlive(handshake)
}

// onThread passes gorun's calls to the plugin's thread. go-plugin's own, such as Shutdown, must not queue behind them.
func onThread(calls chan<- func()) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (response any, err error) {
		if !strings.HasPrefix(info.FullMethod, "/gorun.") {
			return handler(ctx, request)
		}
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) > 4*reportMargin {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-reportMargin))
			defer cancel()
		}
		done := make(chan struct{})
		select {
		case calls <- func() { response, err = handler(ctx, request); close(done) }:
			<-done
			return response, err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
