package scontrol

import (
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/node"
	"quad/internal/workspace"
)

func TestTheLifeOfAReservation(t *testing.T) {
	c, records := clitest.Start(t), workspace.Initial()
	records.Licenses = []*workspace.License{{Name: "matlab", Count: 3}}
	c.KeepRecords(records, 1e9)
	clitest.Handle(c, api.GetCluster, func(*api.GetClusterRequest) (*api.Cluster, error) {
		return &api.Cluster{Nodes: []*node.Node{{Name: "n1", Hardware: &node.Hardware{Cpus: 8}}, {Name: "n2"}}}, nil
	})
	for _, step := range []struct {
		line   string
		status int
		want   string
	}{
		{"create res start=now duration=90 users=ada,bob nodes=all flags=maint,daily", 0, "Reservation created: ada_1"},
		{"-o show res", 0, "Duration=01:30:00 Nodes=n[1-2] NodeCnt=2 CoreCnt=8 Features=(null) PartitionName=(null) Flags=MAINT,DAILY,SPEC_NODES"},
		{"update ReservationName=ada_1 StartTime=now+1hour Duration+=30 Users-=ada Nodes-=n1 Flags-=daily", 0, "Reservation updated."},
		{"-o show res ada_1", 0, "Duration=02:00:00 Nodes=n2 "},
		{"show res ada_1", 0, "Users=bob Groups=(null) Accounts=(null) Licenses=(null) State=INACTIVE"},
		{"update res=ada_1 Users=-eve", 1, "only those that it lists"},
		{"create reservation start=now users=ada nodes=n1", 1, "EndTime or Duration"},
		{"create reservation start=now duration=5 users=ada nodes=n1 flags=flex", 1, "FLEX is not supported"},
		{"create PartitionName=x", 1, "settings file"},
		{"delete reservation ada_1", 0, ""},
		{"delete ReservationName=ada_1", 1, "not found"},
		{"show res", 0, "No reservations in the system"},
		{"-o show lic", 0, "LicenseName=matlab Total=3 Used=0 Free=3"},
	} {
		if got := typed(t, step.line); got.Status != step.status || !strings.Contains(got.Stdout+got.Stderr, step.want) {
			t.Errorf("%s gave %+v, want status %d and %q", step.line, got, step.status, step.want)
		}
	}
}
