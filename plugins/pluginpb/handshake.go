// Package pluginpb is the wire protocol between gorun and its plugins. Authors use package plugins instead.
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

// Set returns go-plugin's plugin set. A plugin passes what registers its service; a host passes nil,
// and is dispensed the *grpc.ClientConn.
func Set(register func(*grpc.Server)) plugin.PluginSet {
	return plugin.PluginSet{Entry: &bridge{register: register}}
}

type bridge struct {
	plugin.NetRPCUnsupportedPlugin
	register func(*grpc.Server)
}

func (b *bridge) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	b.register(server)
	return nil
}

func (*bridge) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}
