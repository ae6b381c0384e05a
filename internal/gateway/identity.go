package gateway

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"quad/internal/api"
	"quad/internal/home"
	"quad/internal/link"
	"quad/internal/pki"
	"quad/internal/site"
)

// Join makes a key, has the controller certify it, and records the membership in
// the folder. Without a name, the machine has the token's, or else its host name.
func Join(ctx context.Context, dir home.Dir, address string, token pki.Token, name string) error {
	key, err := pki.NewKey()
	if err != nil {
		return err
	}
	call, err := link.Dial(ctx, address, key, token.Pin, &api.Greeting{
		Purpose: api.Greeting_JOIN, Secret: token.Secret[:], Name: cmp.Or(name, site.HostName()), Insist: name != "",
	})
	if err != nil {
		return err
	}
	call.Close()
	if err := keep(dir, key, call); err != nil {
		return err
	}
	return dir.SetJoined(home.Membership{Address: address, Name: call.Name, Compute: call.Roles.GetCompute(), Login: call.Roles.GetLogin()})
}

// keep stores a key with the certificate that a call brought.
func keep(dir home.Dir, key pki.Identity, call *link.Call) error {
	identity, err := key.Certified(call.Certificate, call.Authority)
	if err != nil {
		return err
	}
	text, err := identity.Encode()
	if err != nil {
		return err
	}
	return home.Replace(dir.Identity(), text, 0o600)
}

// Identity reads the machine's key and certificates.
func Identity(dir home.Dir) (pki.Identity, error) {
	text, err := os.ReadFile(dir.Identity())
	if err != nil {
		return pki.Identity{}, err
	}
	identity, err := pki.Decode(text)
	if err != nil {
		err = fmt.Errorf("%s is damaged (%w); join again", dir.Identity(), err)
	}
	return identity, err
}

// Check greets the controller as this machine, and hangs up. A certificate that
// is due is renewed.
func Check(ctx context.Context, dir home.Dir) (*api.Welcome, error) {
	call, err := dial(ctx, dir, api.Greeting_CHECK)
	if err != nil {
		return nil, err
	}
	call.Close()
	return call.Welcome, nil
}

// dial greets the controller by what the folder holds now.
func dial(ctx context.Context, dir home.Dir, purpose api.Greeting_Purpose) (*link.Call, error) {
	joined, err := membership(dir)
	if err != nil {
		return nil, err
	}
	identity, err := Identity(dir)
	if err != nil {
		return nil, err
	}
	call, err := link.Dial(ctx, joined.Address, identity, pki.PinOf(identity.Authority()), &api.Greeting{Purpose: purpose})
	if err != nil || len(call.Certificate) == 0 {
		return call, err
	}
	// On a full disk the old certificate serves on, and "quad doctor" warns as it nears its end.
	_ = keep(dir, identity, call)
	return call, nil
}

func membership(dir home.Dir) (*home.Membership, error) {
	joined, err := dir.Joined()
	if err == nil && joined == nil {
		err = fmt.Errorf(`the machine has joined no cluster in %s; run "quad node token" on the controller, and here what that prints`, dir)
	}
	return joined, err
}
