package sshare

import (
	"math"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/workspace"
)

func TestSelection(t *testing.T) {
	clitest.Handle(clitest.Start(t), api.GetShares, func(*api.GetSharesRequest) (*api.Shares, error) {
		return &api.Shares{User: "ada", List: []*workspace.Share{
			{Workspace: "root"},
			{Workspace: "optics", Depth: 1, RawShares: 20, Level: math.Inf(1)},
			{Workspace: "optics", User: "ada", Depth: 2, ParentShares: true, Factor: 0.5},
			{Workspace: "optics", User: "bob", Depth: 2, RawShares: 1, Seconds: map[string]float64{"cpu": 150}},
		}}, nil
	})
	for line, want := range map[string]string{
		"-o account,user,rawshares,fairshare,levelfs": "root||||\n optics||20||inf\n  optics|ada|parent|0.500000|\n",
		"-a -A optics -o account,user":                "optics|\n optics|ada\n optics|bob\n",
		"-U -u bob -o account,grptresraw":             "optics|cpu=2,mem=0,node=0,gres/gpu=0\n",
	} {
		if got := clitest.Run(Command, nil, strings.Fields("-nP "+line)...); got != (clitest.Outcome{Stdout: want}) {
			t.Errorf("%s gave %+v, want %q", line, got, want)
		}
	}
}
