package cluster

import (
	"testing"

	"github.com/gorun/gorun/rendezvous"
)

func TestWhichNodeHosts(t *testing.T) {
	const (
		local     = "127.0.0.1:0"
		elsewhere = "192.0.2.1:0" // kept for documentation; nothing here dials it
	)

	tests := []struct {
		place Place
		want  bool
	}{
		{Place{NodeRank: 0, Endpoint: local}, true},
		{Place{NodeRank: 1, Endpoint: local, Hosting: AlwaysHost}, false},
		{Place{NodeRank: AnyRank, Endpoint: local}, true},
		{Place{NodeRank: AnyRank, Endpoint: local, Hosting: NeverHost}, false},
		{Place{NodeRank: AnyRank, Endpoint: elsewhere}, false},
		{Place{NodeRank: AnyRank, Endpoint: elsewhere, Hosting: AlwaysHost}, true},
	}

	for _, test := range tests {
		m := &Membership{Store: rendezvous.Member{Secret: rendezvous.NewSecret()}}

		err := m.hostIfChosen(t.Context(), test.place)
		if hosts := m.server != nil; err != nil || hosts != test.want {
			t.Errorf("%+v: hosts is %t, error %v", test.place, hosts, err)
		}

		m.Close()
	}
}
