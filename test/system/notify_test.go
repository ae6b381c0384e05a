package system_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// mailServer starts aiosmtpd on loopback, and returns its address and its mailbox.
func mailServer(t *testing.T) (address, maildir string) {
	if exec.Command("/usr/bin/python3", "-c", "import aiosmtpd").Run() != nil {
		t.Skip("this needs python3-aiosmtpd")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address, maildir = listener.Addr().String(), filepath.Join(t.TempDir(), "mail")
	_ = listener.Close()
	server := exec.Command("/usr/bin/python3", "-m", "aiosmtpd", "-n", "-l", address, "-c", "aiosmtpd.handlers.Mailbox", maildir)
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	return address, maildir
}

func TestMailGoesToThoseWhoAskedForIt(t *testing.T) {
	address, maildir := mailServer(t)
	c := start(t, twoNodes+fmt.Sprintf("[mail]\nserver = %q\nfrom = \"quad@example.edu\"\n", address))
	for _, options := range [][]string{
		{"-J", "quiet", "--mail-type=FAIL", "--wrap", "true"},
		{"-J", "x\r\nBcc: other@example.edu", "--mail-type=BEGIN,END", "--wrap", "true"},
		{"-J", "sweep", "--mail-type=FAIL", "--array=0-2", "--wrap", "exit $SLURM_ARRAY_TASK_ID"},
		{"-J", "last", "--mail-type=FAIL", "--wrap", "exit 3"},
	} {
		_, _ = c.try(append([]string{"sbatch", "--wait", "--mail-user=user1"}, options...)...) // some fail, as they should
	}
	var got []string
	c.eventually("the last letter", func() bool {
		got = nil
		files, _ := filepath.Glob(filepath.Join(maildir, "new", "*"))
		for _, name := range files {
			text, err := os.ReadFile(name)
			c.must(err)
			message, err := mail.ReadMessage(strings.NewReader(string(text)))
			c.must(err)
			subject, err := new(mime.WordDecoder).DecodeHeader(message.Header.Get("Subject"))
			c.must(err)
			got = append(got, message.Header.Get("X-RcptTo")+message.Header.Get("Bcc")+" "+subject)
		}
		return slices.ContainsFunc(got, func(line string) bool { return strings.Contains(line, "(last)") })
	})
	slices.Sort(got)
	c.want(strings.Join(got, "\n"), strings.Join([]string{
		"user1@example.edu [quad] Job 2 (x\r\nBcc: other@example.edu) began",
		"user1@example.edu [quad] Job 2 (x\r\nBcc: other@example.edu) completed",
		"user1@example.edu [quad] Job 3 (sweep) ended: 1 of its 3 tasks completed",
		"user1@example.edu [quad] Job 6 (last) ended as FAILED",
	}, "\n"))
}

func TestWebhookGetsEveryEventSignedAndInOrderDespiteAFailure(t *testing.T) {
	var mu sync.Mutex
	var got []string
	calls := 0
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if calls++; calls == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		body, _ := io.ReadAll(r.Body)
		mac := hmac.New(sha256.New, []byte("key"))
		mac.Write(body)
		var call struct {
			Events []struct {
				Type string
				Job  struct{ State string }
				Node struct{ Reason string }
			}
		}
		if err := json.Unmarshal(body, &call); err != nil || r.Header.Get("Quad-Signature") != "sha256="+hex.EncodeToString(mac.Sum(nil)) {
			t.Errorf("a call is malformed or wrongly signed: %v, %s", err, body)
		}
		for _, e := range call.Events {
			got = append(got, e.Type+":"+e.Job.State+e.Node.Reason)
		}
	}))
	defer receiver.Close()
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("key\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	c := start(t, twoNodes+fmt.Sprintf("[[webhook]]\nurl = %q\nsecret_file = %q\n", receiver.URL, secret))
	c.quad("sbatch", "--wait", "--wrap", "true")
	c.quad("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=fan")
	c.eventually("four events", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(got) >= 4
	})
	c.want(strings.Join(got, " "), "job.submitted:PENDING job.started:RUNNING job.ended:COMPLETED node.changed:fan")
}

func TestFencedNodesJobRunsElsewhere(t *testing.T) {
	dir := t.TempDir()
	program := filepath.Join(dir, "fence")
	if err := os.WriteFile(program, []byte("#!/bin/sh\necho $1 >"+dir+"/fenced\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	c := start(t, fmt.Sprintf("node_timeout = \"3s\"\n%s[hooks]\nfence = %q\n", twoNodes, program))
	id := c.sbatch("--wrap", `[ -n "$SLURM_RESTART_COUNT" ] || { `+gated+`; }`)
	c.eventually("the job to start", func() bool { return c.exists("started") })
	first := c.quad("squeue", "-h", "-j", id, "-o", "%N")
	c.kill(first)
	c.quad("wait", id)
	fenced, err := os.ReadFile(filepath.Join(dir, "fenced"))
	c.must(err)
	c.want(string(fenced), first+"\n")
	c.want(c.quad("sacct", "-nPXD", "-j", id, "-o", "state"), "NODE_FAIL\nCOMPLETED")
}
