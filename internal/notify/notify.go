// Package notify tells people by mail, and programs by webhook, what has
// happened in the cluster. It never holds the controller up: messages wait in
// bounded queues in memory, and are tried again while a server is away.
package notify

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"quad/internal/cluster"
	"quad/internal/site"
	"quad/internal/workspace"
)

// Notifier sends what the settings ask for.
type Notifier struct {
	view func() *cluster.View
	log  *slog.Logger

	events *queue[cluster.Event]
	mail   *queue[letter]
	// The rest belongs to Run.
	webhooks map[site.Webhook]*queue[event]
	watched  watchlist
	postage  postage
}

// limitCheckEvery is how often jobs are checked for nearing their time limits.
const limitCheckEvery = 10 * time.Second

// New returns a notifier of the cluster whose committed state view gives.
func New(view func() *cluster.View, log *slog.Logger) *Notifier {
	return &Notifier{
		view: view, log: log,
		events: newQueue[cluster.Event]("events", log), mail: newQueue[letter]("mail", log),
		webhooks: map[site.Webhook]*queue[event]{}, watched: watchlist{},
	}
}

// Observe takes events that are committed. It does not block.
func (n *Notifier) Observe(events []cluster.Event) {
	if s := n.view().Settings; s.Mail.Server != "" || len(s.Webhooks) > 0 {
		n.events.add(events...)
	}
}

// Run sends until ctx ends.
func (n *Notifier) Run(ctx context.Context) {
	var senders sync.WaitGroup
	defer senders.Wait()
	senders.Go(func() {
		n.mail.drain(ctx, 1, func(letters []letter) error { return post(ctx, n.view().Settings.Mail, letters[0]) })
	})
	n.watched.resume(n.view(), time.Now().Unix())
	ticker := time.NewTicker(limitCheckEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			n.send(n.watched.due(n.view(), now.Unix())...)
		case <-n.events.ready:
			events := n.events.take(maxQueued)
			for _, e := range events {
				n.watched.note(e)
				n.send(noticesOf(e)...)
				if e.Kind == cluster.TermEnding {
					n.warnOwners(e.Condo)
				}
			}
			for _, hook := range n.view().Settings.Webhooks {
				n.webhook(ctx, &senders, hook).add(describe(events)...)
			}
		}
	}
}

func (n *Notifier) send(notices ...notice) {
	settings := n.view().Settings
	if settings.Mail.Server == "" {
		return
	}
	for _, notice := range notices {
		l, err := notice.letter(settings, time.Now())
		if err != nil {
			n.log.Warn("mail was not sent", "job", notice.job.Label(), "error", err)
		} else if n.postage.spend(notice.job.Spec.Uid, len(l.to), time.Now()) {
			n.mail.add(l)
		}
	}
}

// warnOwners writes to the users whom a condo names, or else to its workspace's members.
func (n *Notifier) warnOwners(condo *workspace.Condo) {
	view, users := n.view(), condo.Users
	if view.Settings.Mail.Server == "" {
		return
	}
	if len(users) == 0 {
		for _, member := range view.Layout.Tree.Workspace(condo.Workspace).GetMembers() {
			users = append(users, member.User)
		}
	}
	for _, user := range users {
		if l, err := termLetter(view.Settings, condo, user, time.Now()); err != nil {
			n.log.Warn("mail was not sent", "condo", condo.Name, "error", err)
		} else {
			n.mail.add(l)
		}
	}
}

// webhook returns the queue of one address, starting its sender on first use.
func (n *Notifier) webhook(ctx context.Context, senders *sync.WaitGroup, hook site.Webhook) *queue[event] {
	q := n.webhooks[hook]
	if q == nil {
		q = newQueue[event]("webhook", n.log)
		n.webhooks[hook] = q
		senders.Go(func() {
			q.drain(ctx, eventsPerCall, func(events []event) error { return call(ctx, n.view().Settings, hook, events) })
		})
	}
	return q
}
