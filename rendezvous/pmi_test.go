package rendezvous

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

const pmiInit = "cmd=init pmi_version=1 pmi_subversion=1\n"

func converse(t *testing.T, p *PMI, said string) (string, error) {
	var replies bytes.Buffer
	err := p.Serve(t.Context(), 0, struct {
		io.Reader
		io.Writer
	}{strings.NewReader(said), &replies})
	return replies.String(), err
}

func TestPMI(t *testing.T) {
	long := strings.Repeat("a b=", 600)
	replies, err := converse(t, NewPMI(Round{NodeSizes: []int{4, 4, 1}, Node: 2}, nil), pmiInit+"cmd=get kvsname=gorun key=PMI_process_mapping\n"+
		"cmd=put kvsname=gorun key=k value="+long+"\ncmd=barrier_in\ncmd=get key=k\ncmd=get key=none\ncmd=get_universe_size\ncmd=finalize\n")
	for _, want := range []string{"value=(vector,(0,2,4),(2,1,1))\n", "barrier_out\ncmd=get_result rc=0 msg=success value=" + long + "\n", "rc=-1", "size=9", "finalize_ack"} {
		if err != nil || !strings.Contains(replies, want) {
			t.Errorf("want %.50q: %v", want, err)
		}
	}
	_, err = converse(t, NewPMI(Round{NodeSizes: []int{1}}, nil), pmiInit+"cmd=abort exitcode=42\n")
	if abort, is := errors.AsType[*AbortError](err); !is || abort.Code != 42 {
		t.Error(err)
	}
	pair := NewPMI(Round{NodeSizes: []int{2}}, nil)
	if _, err := converse(t, pair, pmiInit); !errors.Is(err, ErrNotFinalized) {
		t.Error(err)
	}
	if _, err := converse(t, pair, pmiInit+"cmd=barrier_in\n"); err == nil || !strings.Contains(err.Error(), "which has ended") {
		t.Error(err)
	}
}

func FuzzPMI(f *testing.F) {
	f.Add("cmd=put key=k value=v\ncmd=get key=k\ncmd=barrier_in\n")
	f.Add("mcmd=spawn\n= = value=\x00\ncmd=abort exitcode=x")
	f.Fuzz(func(t *testing.T, said string) {
		replies, _ := converse(t, NewPMI(Round{NodeSizes: []int{1}}, nil), pmiInit+said)
		for line := range strings.Lines(replies) {
			if !strings.HasPrefix(line, "cmd=") {
				t.Errorf("the reply %q", line)
			}
		}
	})
}
