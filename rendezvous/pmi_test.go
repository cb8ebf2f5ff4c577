package rendezvous

import (
	"errors"
	"io"
	"strings"
	"testing"
)

const pmiInit = "cmd=init pmi_version=1 pmi_subversion=1"

// readWriter joins a reader and a writer into one connection.
type readWriter struct {
	io.Reader
	io.Writer
}

// servePMI serves a rank that sends these requests and then ends. It returns the replies.
func servePMI(t *testing.T, p *PMI, requests ...string) (string, error) {
	var replies strings.Builder

	sent := strings.NewReader(strings.Join(requests, "\n") + "\n")
	err := p.Serve(t.Context(), 0, readWriter{sent, &replies})

	return replies.String(), err
}

func singleNodePMI(ranks int) *PMI { return NewPMI(Round{NodeSizes: []int{ranks}}, nil) }

func TestPMIAnswersAWholeSession(t *testing.T) {
	longValue := strings.Repeat("a b=", 600)

	replies, err := servePMI(t, NewPMI(Round{NodeSizes: []int{4, 4, 1}, Node: 2}, nil),
		pmiInit,
		"cmd=get kvsname=gorun key=PMI_process_mapping",
		"cmd=put kvsname=gorun key=k value="+longValue,
		"cmd=barrier_in",
		"cmd=get key=k",
		"cmd=get key=none",
		"cmd=get_universe_size",
		"cmd=finalize",
	)
	if err != nil {
		t.Fatal(err)
	}

	for _, want := range []string{
		"value=(vector,(0,2,4),(2,1,1))\n",
		"barrier_out\ncmd=get_result rc=0 msg=success value=" + longValue + "\n",
		"rc=-1",
		"size=9",
		"finalize_ack",
	} {
		if !strings.Contains(replies, want) {
			t.Errorf("no reply has %.50q", want)
		}
	}
}

func TestPMIKeepsAPublishedNameUntilItIsUnpublished(t *testing.T) {
	const lookUp = "cmd=lookup_name service=s"

	replies, err := servePMI(t, singleNodePMI(1),
		pmiInit,
		lookUp, "cmd=publish_name service=s port=tag#0$a=b", "cmd=publish_name service=s port=other", lookUp,
		"cmd=unpublish_name service=s", "cmd=unpublish_name service=s", lookUp,
		"cmd=finalize",
	)

	const want = `
cmd=lookup_result rc=1 msg=service_not_found
cmd=publish_result rc=0 msg=success
cmd=publish_result rc=1 msg=service_already_published
cmd=lookup_result rc=0 msg=success port=tag#0$a=b
cmd=unpublish_result rc=0 msg=success
cmd=unpublish_result rc=1 msg=service_not_found
cmd=lookup_result rc=1 msg=service_not_found
`
	if err != nil || !strings.Contains(replies, want) {
		t.Errorf("got %s, %v", replies, err)
	}
}

func TestPMIReportsAnAbort(t *testing.T) {
	_, err := servePMI(t, singleNodePMI(1), pmiInit, "cmd=abort exitcode=42")

	if abort, isAbort := errors.AsType[*AbortError](err); !isAbort || abort.Code != 42 {
		t.Errorf("got %v, want an abort with code 42", err)
	}
}

func TestPMIBarrierFailsOnceARankHasEnded(t *testing.T) {
	pair := singleNodePMI(2)

	if _, err := servePMI(t, pair, pmiInit); !errors.Is(err, ErrNotFinalized) {
		t.Errorf("the first rank got %v, want %v", err, ErrNotFinalized)
	}

	_, err := servePMI(t, pair, pmiInit, "cmd=barrier_in")
	wantError(t, err, "which has ended")
}

func FuzzPMI(f *testing.F) {
	f.Add("cmd=put key=k value=v\ncmd=get key=k\ncmd=barrier_in\n")
	f.Add("mcmd=spawn\n= = value=\x00\ncmd=abort exitcode=x")

	f.Fuzz(func(t *testing.T, requests string) {
		replies, _ := servePMI(t, singleNodePMI(1), pmiInit, requests)
		if replies == "" {
			t.Fatal("not even init was answered")
		}

		for line := range strings.Lines(replies) {
			if !strings.HasPrefix(line, "cmd=") {
				t.Errorf("the reply %q is malformed", line)
			}
		}
	})
}
