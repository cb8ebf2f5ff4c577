package hunt

import (
	"strings"
	"testing"

	"github.com/gorun/gorun/plugins/pluginpb"
)

func TestValuesSpanARangeAndIncludeTheDefault(t *testing.T) {
	const (
		integer = pluginpb.ParamType_PARAM_TYPE_INT
		size    = pluginpb.ParamType_PARAM_TYPE_SIZE
		float   = pluginpb.ParamType_PARAM_TYPE_FLOAT
	)

	tests := []struct {
		kind                    pluginpb.ParamType
		low, high               float64
		defaultValue            any
		userRange               string
		wantValues, wantDefault string
	}{
		{integer, 0, 40, int64(5), "", "0 1 2 4 5 8 16 32 40", "5"},
		{integer, -1, 2, int64(0), "", "-1 0 1 2", "0"},
		{size, 1, 1 << 30, int64(1 << 20), "1k:16k", "1024 2048 4096 8192 16384", "16384"},
		{float, 0.1, 2, 0.5, "", "0.1 0.125 0.25 0.5 1 2", "0.5"},
	}

	for _, test := range tests {
		param := &pluginpb.Param{Name: "n", Type: test.kind, Min: &test.low, Max: &test.high}

		got, err := dimensionOf(param, test.defaultValue, test.userRange)
		if err != nil {
			t.Fatal(err)
		}

		if strings.Join(got.Values, " ") != test.wantValues || got.Values[got.Default] != test.wantDefault {
			t.Errorf("got %+v, want %s with default %s", got, test.wantValues, test.wantDefault)
		}
	}
}
