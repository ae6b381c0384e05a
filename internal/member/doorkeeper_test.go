package member

import (
	"context"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
	"time"

	"quad/internal/api"
	"quad/internal/cluster"
	"quad/internal/home"
	"quad/internal/link"
	"quad/internal/pki"
	"quad/internal/site"
	"quad/internal/store"
	"quad/internal/version"
)

// willing is a controller that agrees to everything.
type willing struct{ settings *site.Settings }

func (w willing) View() *cluster.View      { return &cluster.View{Settings: w.settings} }
func (willing) Save(...store.Record) error { return nil }
func (willing) Reconfigure(context.Context, cluster.Caller, *api.ReconfigureRequest) (*api.Done, error) {
	return &api.Done{}, nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// These are the faults that a machine which shares the tests' clock and program cannot have.
func TestGreetingsFromOtherTimesAndReleases(t *testing.T) {
	authority, key, secret := must(pki.NewAuthority()), must(pki.NewKey()), []byte("secret")
	for name, c := range map[string]struct {
		purpose     api.Greeting_Purpose
		version     string
		skew, age   time.Duration
		refusal     string
		renewal     bool
		remembersIt bool
	}{
		"all is well":             {purpose: api.Greeting_LINK, skew: time.Minute},
		"a certificate is due":    {purpose: api.Greeting_CHECK, age: pki.RenewAfter + time.Hour, renewal: true},
		"a certificate is dead":   {purpose: api.Greeting_LINK, age: pki.Life + time.Hour, refusal: "expired", remembersIt: true},
		"a slow clock":            {purpose: api.Greeting_LINK, skew: -time.Hour, refusal: "behind the controller's", remembersIt: true},
		"a fast clock at joining": {purpose: api.Greeting_JOIN, skew: time.Hour, refusal: "clock skew"},
		"an upgrade under way":    {purpose: api.Greeting_LINK, version: "-old"},
		"an old release joining":  {purpose: api.Greeting_JOIN, version: "-old", refusal: "different release"},
	} {
		r := &Registry{
			Config: Config{Home: home.Dir(t.TempDir()), Log: slog.New(slog.DiscardHandler)}, controller: willing{must(site.Parse(nil))},
			contacts:    map[string]contact{},
			invitations: map[string]*api.Invitation{pki.Hash(secret): {UsesLeft: 1, ExpiresAt: time.Now().Add(time.Hour).Unix()}},
		}
		r.authority.Store(authority)
		r.members.Store(&map[string]*api.Member{"n1": {Name: "n1", PublicKey: key.Leaf.RawSubjectPublicKeyInfo}})
		welcome, err := (&doorkeeper{Registry: r}).welcome(t.Context(), &link.Visit{
			Greeting:    &api.Greeting{Purpose: c.purpose, Version: version.Quad + c.version, Now: time.Now().Add(c.skew).Unix(), Secret: secret, Name: "n2"},
			Certificate: must(key.Certified(must(authority.Issue("n1", key.Leaf, time.Now().Add(-c.age))))).Leaf,
		}, "192.0.2.1")
		if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
		if renewed := len(welcome.GetCertificate()) > 0; renewed != c.renewal {
			t.Errorf("%s: renewed is %v", name, renewed)
		}
		if problem := r.contact("n1").problem; (problem != "") != c.remembersIt {
			t.Errorf("%s: the problem on record is %q", name, problem)
		}
	}
}

func TestOneAddressCannotCrowdOutAnother(t *testing.T) {
	var s sources
	now, noisy := time.Now(), netip.MustParseAddr("192.0.2.1")
	allowed := 0
	for range 10 * greetingBurst {
		if s.allow(noisy, now) {
			allowed++
		}
	}
	if allowed != greetingBurst || !s.allow(noisy.Next(), now) || !s.allow(noisy, now.Add(time.Second)) {
		t.Errorf("%d greetings were allowed, or later ones were not", allowed)
	}
}
