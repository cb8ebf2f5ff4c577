// Package pluginpb is the wire protocol between gorun and its plugins. Authors use package plugins instead.
//
// plugin.proto defines the gRPC services, and `make generate` makes the rest of the package from it. This file
// holds what both sides give to HashiCorp's go-plugin, which sets up the connection.
package pluginpb

import (
	"context"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
)

const (
	// HandshakeFD carries go-plugin's handshake line. Standard output cannot, since a preloaded
	// library may write there first.
	HandshakeFD = 3
	// MaxMessage is the largest gRPC message that a plugin takes.
	MaxMessage = 64 << 20
	// Entry is the name of the one entry in go-plugin's plugin set.
	Entry = "gorun"
)

// Handshake is what a host and a plugin must agree on.
var Handshake = plugin.HandshakeConfig{
	ProtocolVersion:  1,
	MagicCookieKey:   "GORUN_PLUGIN",
	MagicCookieValue: "b2f0c1de-workloads-and-interposers",
}

// Set returns go-plugin's plugin set. A plugin passes a function that registers its service. A host passes nil,
// and gets the *grpc.ClientConn when it dispenses [Entry].
func Set(register func(*grpc.Server)) plugin.PluginSet {
	return plugin.PluginSet{Entry: &grpcPlugin{register: register}}
}

// grpcPlugin gives each side direct access to gRPC, in place of a go-plugin interface.
type grpcPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	register func(*grpc.Server)
}

func (p *grpcPlugin) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	p.register(server)
	return nil
}

func (*grpcPlugin) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}
