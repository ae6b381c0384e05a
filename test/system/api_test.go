package system_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/job"
	"quad/internal/refusal"
	"quad/internal/server"
)

// web returns an HTTP client that uses one connection to the API socket.
func (c *cluster) web(http2 bool) *http.Client {
	transport := &http.Transport{
		Protocols: &http.Protocols{}, MaxConnsPerHost: 1,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", c.home.APISocket())
		},
	}
	transport.Protocols.SetHTTP1(!http2)
	transport.Protocols.SetUnencryptedHTTP2(http2)
	c.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

func (c *cluster) post(route, body string) (*http.Response, string) {
	c.Helper()
	response, err := c.web(false).Post("http://quad"+route, "application/json", strings.NewReader(body))
	c.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	c.must(err)
	return response, string(text)
}

func TestJSONSubmissionRunsAsTheCallerWhateverItClaims(t *testing.T) {
	c := start(t, twoNodes)
	script := base64.StdEncoding.EncodeToString([]byte("#!/bin/sh\necho $SLURM_JOB_USER\n"))
	_, reply := c.post(string(api.Submit), fmt.Sprintf(
		`{"script": %q, "spec": {"uid": 4242, "user": "other", "launch": {"workDir": %q, "stdout": "log"}}}`, script, c.work))
	if !strings.Contains(reply, `"id":"1"`) {
		t.Fatalf("the reply is %s", reply)
	}
	c.quad("wait", "1")
	log, err := os.Stat(filepath.Join(c.work, "log"))
	c.must(err)
	c.want(log.Mode().String(), "-rw-r--r--")
	if got := c.quad("sacct", "-nPX", "-j", "1", "-o", "uid,user") + c.read("log"); strings.Contains(got, "4242") || strings.Contains(got, "other") {
		t.Errorf("the job's identity came from the message: %s", got)
	}

	response, reply := c.post(string(api.Submit), fmt.Sprintf(`{"script": %q, "spec": {"partitions": ["none"], "launch": {"workDir": "/"}}}`, script))
	c.want(fmt.Sprint(response.StatusCode, " ", response.Header.Get("Quad-Refusal")), "400 UnknownPartition")
	if !strings.Contains(reply, "none") {
		t.Errorf("the refusal does not name the partition: %s", reply)
	}
}

func TestMalformedRequestsHarmNothing(t *testing.T) {
	c := start(t, twoNodes)
	id := c.sbatch("--hold", "--array=1-3", "--wrap", "true")
	script := `"script": "IyEvYmluL3NoCg=="`
	spec := script + `, "spec": {"launch": {"workDir": "/"}}`
	for route, bodies := range map[string][]string{
		string(api.Submit): {
			`{`, `[]`, `{}`, `{` + script + `}`, `{` + spec + `, "tasks": {}}`, `{` + spec + `, "tasks": {"ranges": [null]}}`,
			`{` + spec + `, "tasks": {"ranges": [{"first": 1, "last": 5}]}}`, `{` + spec + `, "dependencies": {"list": [null]}}`,
			`{` + spec + `, "dependencies": {"list": [{"kind": 99}]}}`, `{` + spec + `, "dependencies": {"list": [{"job": "18446744073709551615"}]}}`,
			`{` + script + `, "spec": {"launch": {"workDir": "/"}, "shape": {"tasks": 4294967295, "cpusPerTask": 4294967295}}}`,
			`{` + script + `, "spec": {"launch": {"workDir": "/"}, "timeLimit": "-5"}}`,
		},
		string(api.ControlJobs): {
			`{}`, `{"action": "CANCEL"}`, `{"action": "CANCEL", "filter": {"jobs": [null]}}`, `{"filter": {"mine": true}}`,
			`{"action": "UPDATE", "filter": {"mine": true}}`, `{"action": "SIGNAL", "signal": 999, "filter": {"mine": true}}`,
		},
		string(api.GetScript):       {`{}`, `{"job": {"id": "99"}}`},
		string(api.UpdateNodes):     {`{"nodes": ["n9"]}`, `{"nodes": ["n1"], "action": "DRAIN"}`},
		string(api.UpdatePartition): {`{}`, `{"name": "main", "state": 9}`},
		"/quad.api.Quad/Nothing":    {`{}`},
	} {
		for _, body := range bodies {
			if response, reply := c.post(route, body); response.StatusCode/100 != 4 {
				t.Errorf("%s %s: %s %s", route, body, response.Status, reply)
			}
		}
	}
	c.want(c.quad("squeue", "-h", "-o", "%i %T"), id+"_[1-3] PENDING")
}

func TestOversizedRequestsAreRefusedByName(t *testing.T) {
	c := start(t, twoNodes)
	conn := c.client()
	for limit, enlarge := range map[string]func(*api.SubmitRequest){
		"script":      func(r *api.SubmitRequest) { r.Script = append(r.Script, make([]byte, job.MaxScriptBytes)...) },
		"environment": func(r *api.SubmitRequest) { r.Environment = make([]byte, job.MaxEnvironmentBytes+1) },
		"name":        func(r *api.SubmitRequest) { r.Spec.Name = strings.Repeat("x", job.MaxTextBytes+1) },
		"arguments":   func(r *api.SubmitRequest) { r.Spec.Arguments = []string{strings.Repeat("x", job.MaxSpecBytes)} },
		"index":       func(r *api.SubmitRequest) { r.Tasks = job.Index(2_000_000) },
		"message":     func(r *api.SubmitRequest) { r.Script = make([]byte, 17<<20) },
	} {
		request := c.submission("true")
		enlarge(request)
		if _, err := conn.Submit(request); !refusal.Is(err, refusal.Code_TooLarge) || !strings.Contains(err.Error(), limit) {
			t.Errorf("too large a %s: %v", limit, err)
		}
	}
}

func TestStreamsWorkOverGRPC(t *testing.T) {
	c := start(t, twoNodes)
	c.sbatch("--array=1-3", "--wrap", "exit $SLURM_ARRAY_TASK_ID")
	watch := connect.NewClient[api.JobRequest, job.Progress](c.web(true), "http://quad"+string(api.WatchJob),
		connect.WithGRPC(), connect.WithCodec(server.ProtoCodec{}))
	stream, err := watch.CallServerStream(t.Context(), connect.NewRequest(&api.JobRequest{Job: &job.Ref{Id: 1}}))
	c.must(err)
	var last *job.Progress
	for stream.Receive() {
		last = stream.Msg()
	}
	c.must(stream.Err())
	if want := (&job.Progress{Total: 3, Ended: 3, Failed: 3, ExitStatus: 3}); !last.EqualVT(want) {
		t.Errorf("the last progress is %+v, want %+v", last, want)
	}
}

// BenchmarkSubmitOnOneConnection measures durable submissions through Connect,
// with 64 calls in flight for each CPU.
func BenchmarkSubmitOnOneConnection(b *testing.B) {
	c := start(b, twoNodes)
	submit := connect.NewClient[api.SubmitRequest, api.SubmitReply](c.web(true), "http://quad"+string(api.Submit),
		connect.WithCodec(server.ProtoCodec{}), connect.WithAcceptCompression("gzip", nil, nil))
	b.SetParallelism(64)
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		request := c.submission("true")
		request.Hold = true
		for pb.Next() {
			request.Key = client.NewKey()
			if _, err := submit.CallUnary(b.Context(), connect.NewRequest(request)); err != nil {
				b.Error(err)
			}
		}
	})
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
}
