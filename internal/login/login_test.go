package login

import (
	"strings"
	"testing"

	"quad/internal/home"
)

func TestWithNoJobOnlyRootLogsIn(t *testing.T) {
	for request, want := range map[Request]string{
		{Stage: "account", User: "root"}:         "",
		{Stage: "close_session", User: "daemon"}: "",
		{Stage: "account", User: "daemon"}:       "daemon has no job",
		{Stage: "open_session", User: "daemon"}:  "daemon has no job",
		{Stage: "account", User: "no-such-user"}: "not known",
		// Success here would let anyone in without a password.
		{Stage: "auth", User: "root"}: "as an account or session module",
	} {
		err := Admit(home.Dir(t.TempDir()), request)
		if (err != nil) != (want != "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", request, err, want)
		}
	}
}

func TestCapsSpareRootAndLeaveRoomToLogIn(t *testing.T) {
	files, err := Caps{CPUs: 2, Memory: 4096, Processes: 500}.DropIns()
	if err != nil || strings.Contains(files[0].Text, "=") || !strings.HasSuffix(files[1].Text, "[Slice]\nCPUQuota=200%\nMemoryMax=4096M\nTasksMax=500\n") {
		t.Errorf("got %q, %v", files, err)
	}
	if _, err := (Caps{CPUs: 2, Memory: 8, Processes: 500}).DropIns(); err == nil {
		t.Error("8M of memory is accepted")
	}
}
