package site

import (
	"errors"
	"net"
	"net/mail"
	"net/url"
	"path/filepath"

	"quad/internal/api"
	"quad/internal/timespec"
)

// Hooks is the site's own programs.
type Hooks struct {
	OnNodes *api.Hooks
	// Fence runs on the controller's machine with a lost node's name. Its success
	// means that nothing runs on that node.
	Fence string
}

// Mail is the SMTP server that sends users' mail. Without a Server none is sent.
type Mail struct {
	// Server is a host and a port.
	Server string
	From   string
	// Domain completes an address that is only a user's name.
	Domain       string
	User         string
	PasswordFile string
}

// Webhook is an address that is sent every event.
type Webhook struct {
	URL string
	// SecretFile holds the key that requests are signed with, if they are.
	SecretFile string
}

func readHooks(t *table) Hooks {
	defer t.close()
	return Hooks{
		OnNodes: &api.Hooks{
			Prolog:         optional(t, "prolog", "", absolutePath),
			Epilog:         optional(t, "epilog", "", absolutePath),
			HealthCheck:    optional(t, "health_check", "", absolutePath),
			HealthInterval: optional(t, "health_interval", 5*timespec.Minute, atLeast(1, duration)),
			Timeout:        optional(t, "timeout", 5*timespec.Minute, atLeast(1, duration)),
		},
		Fence: optional(t, "fence", "", absolutePath),
	}
}

func readMail(t *table) Mail {
	m := Mail{
		Server:       optional(t, "server", "", hostAndPort),
		From:         optional(t, "from", "", mailAddress),
		Domain:       optional(t, "domain", "", word),
		User:         optional(t, "user", "", word),
		PasswordFile: optional(t, "password_file", "", absolutePath),
	}
	t.close()
	switch {
	case m != Mail{} && (m.Server == "" || m.From == ""):
		t.fail("server", `mail needs both a server and a sender; add lines such as server = "localhost:25" and from = "quad@example.edu"`)
	case (m.User == "") != (m.PasswordFile == ""):
		t.fail("user", "signing in to the mail server needs both user and password_file")
	}
	return m
}

func readWebhooks(tables []*table) []Webhook {
	var hooks []Webhook
	for _, t := range tables {
		hook := Webhook{URL: optional(t, "url", "", webAddress), SecretFile: optional(t, "secret_file", "", absolutePath)}
		if t.close(); hook.URL == "" {
			t.fail("url", `this [[webhook]] has no address; add a line such as url = "https://example.edu/quad"`)
		}
		hooks = append(hooks, hook)
	}
	return hooks
}

// checkedText makes a reader of text that must pass a test.
func checkedText(want string, ok func(string) bool) func(any) (string, error) {
	return func(raw any) (string, error) {
		if text, isText := raw.(string); isText && ok(text) {
			return text, nil
		}
		return "", errors.New("it must be " + want)
	}
}

var (
	absolutePath = checkedText(`an absolute path in quotes, such as "/etc/quad/prolog"`, filepath.IsAbs)
	hostAndPort  = checkedText(`a host and a port, such as "mail.example.edu:587"`, func(text string) bool {
		_, port, err := net.SplitHostPort(text)
		return err == nil && port != ""
	})
	mailAddress = checkedText(`an address, such as "quad@example.edu"`, func(text string) bool {
		_, err := mail.ParseAddress(text)
		return err == nil
	})
	webAddress = checkedText(`an address that begins with https:// or http://`, func(text string) bool {
		u, err := url.Parse(text)
		return err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != ""
	})
)
