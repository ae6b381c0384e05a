package pki

import (
	"crypto/x509"
	"errors"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestCertificatesServeOnePurposeInOneCluster(t *testing.T) {
	now := time.Now()
	stored := must(must(NewAuthority()).Encode())
	ours, theirs, key := &Authority{must(Decode(stored))}, must(NewAuthority()), must(NewKey())
	machine := must(key.Certified(must(ours.Issue("n1", key.Leaf, now)), ours.Authority())).Leaf
	controller := must(ours.Controller()).Leaf

	for name, c := range map[string]struct {
		by   *Authority
		leaf *x509.Certificate
		at   time.Time
		want error
	}{
		"a machine's":         {ours, machine, now, nil},
		"by a clock set back": {ours, machine, now.Add(-Life), nil},
		"too old":             {ours, machine, now.Add(Life + time.Minute), ErrExpired},
		"another cluster's":   {theirs, machine, now, ErrStranger},
		"self-signed":         {ours, key.Leaf, now, ErrStranger},
		"the controller's":    {ours, controller, now, ErrStranger},
	} {
		if node, err := c.by.Verify(c.leaf, c.at); !errors.Is(err, c.want) || err == nil && node != "n1" {
			t.Errorf("%s: got %q, %v; want %v", name, node, err, c.want)
		}
	}

	pin := ours.NewToken().Pin
	if err := pin.VerifyController([]*x509.Certificate{controller, ours.Leaf}); err != nil {
		t.Error(err)
	}
	impostor := must(theirs.Controller()).Leaf
	for i, chain := range [][]*x509.Certificate{{machine, ours.Leaf}, {impostor, ours.Leaf}, {impostor, theirs.Leaf}, {controller}, nil} {
		if pin.VerifyController(chain) == nil {
			t.Errorf("chain %d passes for the controller's", i)
		}
	}
	if Due(machine, now.Add(RenewAfter-time.Minute)) || !Due(machine, now.Add(RenewAfter+time.Minute)) {
		t.Error("the certificate is not due at its age for renewal")
	}
}

func FuzzParseToken(f *testing.F) {
	token := must(NewAuthority()).NewToken()
	if got, err := ParseToken(token.Text() + "\n"); got != token {
		f.Fatalf("a token is read as %v, %v", got, err)
	}
	f.Add(token.Text())
	f.Add(token.Text()[:60])
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := ParseToken(text); err == nil && must(ParseToken(token.Text())) != token {
			t.Errorf("%q does not survive being written", text)
		}
	})
}
