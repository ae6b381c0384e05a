package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"quad/internal/cluster"
	"quad/internal/job"
	"quad/internal/site"
)

const (
	eventsPerCall   = 500
	signatureHeader = "Quad-Signature"
)

// event is what a webhook is told. Its JSON names are documented.
type event struct {
	// ID is the same each time that the event is sent.
	ID    string      `json:"id"`
	Type  string      `json:"type"`
	At    time.Time   `json:"at"`
	Job   *jobFacts   `json:"job,omitempty"`
	Node  *nodeFacts  `json:"node,omitempty"`
	Condo *condoFacts `json:"condo,omitempty"`
}

type jobFacts struct {
	ID          string `json:"id"`
	Attempt     uint32 `json:"attempt"`
	Name        string `json:"name"`
	User        string `json:"user"`
	Account     string `json:"account,omitempty"`
	Partition   string `json:"partition"`
	State       string `json:"state,omitempty"`
	Nodes       string `json:"nodes,omitempty"`
	ExitStatus  uint32 `json:"exit_status"`
	Explanation string `json:"explanation,omitempty"`
	Tasks       uint32 `json:"tasks,omitempty"`
	FailedTasks uint32 `json:"failed_tasks,omitempty"`
}

type nodeFacts struct {
	Name    string `json:"name"`
	Drained bool   `json:"drained"`
	Down    bool   `json:"down"`
	Reason  string `json:"reason,omitempty"`
}

type condoFacts struct {
	Name    string    `json:"name"`
	Account string    `json:"account"`
	End     time.Time `json:"end"`
}

var eventTypes = map[cluster.EventKind]string{
	cluster.JobSubmitted: "job.submitted", cluster.JobStarted: "job.started", cluster.JobEnded: "job.ended",
	cluster.JobDoomed: "job.stuck", cluster.ArrayEnded: "array.ended", cluster.NodeChanged: "node.changed", cluster.NodeLost: "node.lost",
	cluster.TermEnding: "condo.ending",
}

func describe(events []cluster.Event) []event {
	described := make([]event, len(events))
	for i, e := range events {
		d := event{ID: rand.Text(), Type: eventTypes[e.Kind], At: time.Unix(e.At, 0).UTC()}
		if e.Job != nil {
			d.Job = factsOf(e.Job, e.Progress)
			if e.Kind == cluster.JobEnded && e.Job.Superseded {
				d.Type = "job.requeued"
			}
		}
		if n := e.Node; n != nil {
			d.Node = &nodeFacts{n.Name, n.Drain, n.Down, n.Reason}
		}
		if c := e.Condo; c != nil {
			d.Condo = &condoFacts{c.Name, c.Workspace, time.Unix(c.End, 0).UTC()}
		}
		described[i] = d
	}
	return described
}

func factsOf(j *job.Job, array *job.Progress) *jobFacts {
	f := &jobFacts{ID: j.Label(), Name: j.Spec.Name, User: j.Spec.User, Account: j.Spec.Account, Partition: j.Partition()}
	if array != nil {
		f.ID, f.Tasks, f.FailedTasks, f.ExitStatus = fmt.Sprint(j.ArrayId), array.Total, array.Failed, array.ExitStatus
		return f
	}
	f.Attempt, f.State, f.Nodes, f.Explanation = j.Attempt, j.State.String(), j.Allocation.NodeList(), j.Explanation()
	if j.State.Ended() {
		f.ExitStatus = j.ExitStatus()
	}
	return f
}

// web follows no redirect, which could take the events elsewhere.
var web = &http.Client{Timeout: callTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// call posts events to a webhook. Its errors leave out the address, which may hold a secret.
func call(ctx context.Context, settings *site.Settings, hook site.Webhook, events []event) error {
	if !slices.Contains(settings.Webhooks, hook) {
		return fmt.Errorf("%w: the settings no longer have this webhook", errRejected)
	}
	body, err := json.Marshal(struct {
		Cluster string  `json:"cluster"`
		Events  []event `json:"events"`
	}{settings.Cluster, events})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if hook.SecretFile != "" {
		secret, err := readSecret(hook.SecretFile)
		if err != nil {
			return err
		}
		mac := hmac.New(sha256.New, secret)
		mac.Write(body)
		request.Header.Set(signatureHeader, "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	response, err := web.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("post to %s: %w", request.URL.Host, failed.Err)
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code/100 == 2:
		return nil
	case code >= 500 || code == http.StatusTooManyRequests || code == http.StatusRequestTimeout:
		return fmt.Errorf("%s answered %s", request.URL.Host, response.Status)
	default:
		return fmt.Errorf("%w: %s answered %s", errRejected, request.URL.Host, response.Status)
	}
}
