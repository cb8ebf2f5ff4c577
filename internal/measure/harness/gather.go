package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gorun/gorun/internal/measure/results"
	"github.com/gorun/gorun/launcher"
	"github.com/gorun/gorun/plugins/host"
	"github.com/gorun/gorun/plugins/pluginpb"
	"github.com/gorun/gorun/rendezvous"
)

// Finish has the last step's answer checked, if asked to, and gathers every rank's figures. The
// case is nil on a node that does not hold rank 0. A wrong answer is in the case, not the error.
func (m *Measurement) Finish(ctx context.Context, verify bool) (*results.Case, error) {
	own := make([]contribution, len(m.records))
	err := m.session.each(ctx, "verifying case "+m.name, 0, func(ctx context.Context, d *driver) error {
		own[d.index] = contribution{Record: m.records[d.index], Work: d.work[m.name], Rank: results.Rank{
			Rank: d.rank, Host: launcher.Hostname(), GPU: d.GPU, Telemetry: m.recorder.Summary(d.GPU),
		}}
		if !verify {
			return nil
		}
		response, err := d.Workload.Verify(ctx, &pluginpb.VerifyRequest{Case: m.name})
		switch status.Code(err) {
		case codes.OK, codes.Unimplemented:
			own[d.index].Checked, own[d.index].Wrong = response.GetChecked(), response.GetWrong()
			own[d.index].WrongValues = response.GetWrongValues()
		case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
			return err
		default:
			own[d.index].Checked, own[d.index].Wrong = true, host.Message(err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	var gathered *results.Case
	err = m.session.each(ctx, "gathering case "+m.name, 0, func(ctx context.Context, d *driver) error {
		encoded, err := json.Marshal(own[d.index])
		if err != nil {
			return err
		}
		values, err := gatherLarge(ctx, d.store, "figures", encoded)
		if err != nil || d.rank != 0 {
			return err
		}
		all := make([]contribution, len(values))
		for rank, value := range values {
			if err := json.Unmarshal(value, &all[rank]); err != nil {
				return fmt.Errorf("the figures of rank %d: %w", rank, err)
			}
		}
		gathered = aggregate(m.name, all)
		return nil
	})
	return gathered, err
}

// gatherLarge is a gather in pieces, since a million steps' figures pass the store's limit for one value.
func gatherLarge(ctx context.Context, store *rendezvous.Client, name string, value []byte) ([][]byte, error) {
	whole := make([][]byte, store.Size())
	for {
		piece := value[:min(len(value), rendezvous.MaxValue)]
		value = value[len(piece):]
		pieces, err := store.Gather(ctx, name, piece)
		if err != nil {
			return nil, err
		}
		for rank, piece := range pieces {
			whole[rank] = append(whole[rank], piece...)
		}
		rests, err := store.AllGather(ctx, name+"-more", value[:min(len(value), 1)])
		if err != nil || !slices.ContainsFunc(rests, func(rest []byte) bool { return len(rest) > 0 }) {
			return whole, err
		}
	}
}
