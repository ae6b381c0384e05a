package notify

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"mime"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"net/smtp"
	"net/textproto"
	"os"
	"strings"
	"time"

	"quad/internal/job"
	"quad/internal/resource"
	"quad/internal/site"
	"quad/internal/timespec"
	"quad/internal/workspace"
)

const (
	// lettersPerHour is the most mail that one user's jobs can send, counting each recipient.
	lettersPerHour = 1000
	maxRecipients  = 10
	// implicitTLSPort is where a server speaks TLS from the first byte.
	implicitTLSPort = "465"
)

// letter is a message ready for a server.
type letter struct {
	from string
	to   []string
	text []byte
}

func (n notice) letter(settings *site.Settings, now time.Time) (letter, error) {
	label, spec := n.job.Label(), n.job.Spec
	if !alone(n.job) {
		label = fmt.Sprint(n.job.ArrayId)
	}
	return compose(settings, cmp.Or(spec.Details.MailUser, spec.User), now,
		fmt.Sprintf("Job %s (%.100s) %s", label, spec.Name, n.news),
		fmt.Sprintf("Job %s of %s %s.\n\n%s", label, spec.User, n.news, n.details(now.Unix())))
}

// termLetter tells one user that a condo which they share is coming to its end.
func termLetter(settings *site.Settings, condo *workspace.Condo, user string, now time.Time) (letter, error) {
	day := time.Unix(condo.End, 0).Format(time.DateOnly)
	return compose(settings, user, now, fmt.Sprintf("The condo %s ends on %s", condo.Name, day),
		fmt.Sprintf("The account %s is entitled to %d nodes of partition %s until %s.\nAfter that its jobs wait their turn like any others. To renew, ask an administrator.\n",
			condo.Workspace, condo.Nodes, condo.Partition, day))
}

// compose writes a letter to a list of addresses or users' names.
func compose(settings *site.Settings, to string, now time.Time, subject, message string) (letter, error) {
	from, err := mail.ParseAddress(settings.Mail.From)
	if err != nil {
		return letter{}, err
	}
	l := letter{from: from.Address}
	if l.to, err = recipients(to, settings.Mail.Domain, from.Address); err != nil {
		return letter{}, err
	}
	subject = "[" + settings.Cluster + "] " + subject

	var text bytes.Buffer
	for _, header := range [][2]string{
		{"From", from.String()}, {"To", "<" + strings.Join(l.to, ">, <") + ">"}, {"Subject", mime.QEncoding.Encode("utf-8", subject)},
		{"Date", now.Format(time.RFC1123Z)}, {"Message-ID", "<" + rand.Text() + "." + from.Address + ">"}, {"Auto-Submitted", "auto-generated"},
		{"MIME-Version", "1.0"}, {"Content-Type", "text/plain; charset=utf-8"}, {"Content-Transfer-Encoding", "quoted-printable"},
	} {
		fmt.Fprintf(&text, "%s: %s\r\n", header[0], header[1])
	}
	text.WriteString("\r\n")
	body := quotedprintable.NewWriter(&text)
	fmt.Fprint(body, message)
	err = body.Close()
	l.text = text.Bytes()
	return l, err
}

// recipients completes a bare name with the site's domain, or else the sender's.
func recipients(list, domain, sender string) ([]string, error) {
	_, senderDomain, _ := strings.Cut(sender, "@")
	var to []string
	for name := range strings.SplitSeq(list, ",") {
		if name = strings.TrimSpace(name); !strings.Contains(name, "@") {
			name += "@" + cmp.Or(domain, senderDomain)
		}
		if address, err := mail.ParseAddress(name); err != nil || address.Address != name {
			return nil, fmt.Errorf("%.80q is not a mail address", name)
		}
		if to = append(to, name); len(to) > maxRecipients {
			return nil, fmt.Errorf("it names more than %d recipients", maxRecipients)
		}
	}
	return to, nil
}

func (n notice) details(now int64) string {
	j := n.job
	var text strings.Builder
	line := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%-12s %s\n", name, value)
		}
	}
	line("Name", j.Spec.Name)
	line("Partition", j.Partition())
	if n.array != nil {
		line("Details", fmt.Sprint("sacct -X -j ", j.ArrayId))
		return text.String()
	}
	line("Waits for", j.Dependencies.Text())
	line("Why", j.Explanation())
	if j.StartedAt == 0 {
		return text.String()
	}
	line("Nodes", j.Allocation.NodeList())
	line("Waited", timespec.Long(j.StartedAt-j.SubmittedAt))
	line("Ran", timespec.Long(j.Elapsed(now))+" of "+timespec.Long(j.TimeLimit()))
	if j.State.Ended() {
		line("Exit code", fmt.Sprintf("%d:%d", j.Result.GetExitCode(), j.Result.GetSignal()))
		line("Peak memory", resource.FormatBytes(j.Usage().GetPeakBytes())+" of "+resource.FormatMemory(j.Totals().Memory))
	}
	if j.Spec.Kind == job.Kind_BATCH {
		line("Log", j.Stdout())
	}
	return text.String()
}

// post hands a letter to the site's server, over TLS wherever that is offered.
// The password is never sent without it, unless the server is on this machine.
func post(ctx context.Context, settings site.Mail, l letter) error {
	if settings.Server == "" {
		return fmt.Errorf("%w: the settings no longer name a mail server", errRejected)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", settings.Server)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	client, err := signIn(conn, settings)
	if err != nil {
		return err
	}
	err = transmit(client, l)
	if reply, ok := errors.AsType[*textproto.Error](err); ok && reply.Code >= 500 {
		return fmt.Errorf("%w: %w", errRejected, err)
	}
	return err
}

func signIn(conn net.Conn, settings site.Mail) (*smtp.Client, error) {
	host, port, err := net.SplitHostPort(settings.Server)
	if err != nil {
		return nil, err
	}
	secure := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	// A server on this machine seldom has a certificate for "localhost".
	local := conn.RemoteAddr().(*net.TCPAddr).IP.IsLoopback()
	if port == implicitTLSPort {
		conn = tls.Client(conn, secure)
	}
	client, err := smtp.NewClient(conn, host)
	if err != nil {
		return nil, err
	}
	if offered, _ := client.Extension("STARTTLS"); offered && !local {
		if err := client.StartTLS(secure); err != nil {
			return nil, err
		}
	}
	if settings.User == "" {
		return client, nil
	}
	password, err := readSecret(settings.PasswordFile)
	if err != nil {
		return nil, err
	}
	return client, client.Auth(smtp.PlainAuth("", settings.User, string(password), host))
}

func transmit(client *smtp.Client, l letter) error {
	if err := client.Mail(l.from); err != nil {
		return err
	}
	for _, to := range l.to {
		if err := client.Rcpt(to); err != nil {
			return err
		}
	}
	data, err := client.Data()
	if err != nil {
		return err
	}
	if _, err := data.Write(l.text); err != nil {
		return err
	}
	if err := data.Close(); err != nil {
		return err
	}
	_ = client.Quit() // the letter has been accepted
	return nil
}

func readSecret(path string) ([]byte, error) {
	secret, err := os.ReadFile(path)
	return bytes.TrimSpace(secret), err
}

// postage counts each user's mail in the present hour.
type postage struct {
	hour  time.Time
	spent map[uint32]int
}

// spend reports whether a user may send that many more letters, and counts them.
func (p *postage) spend(uid uint32, letters int, now time.Time) bool {
	if hour := now.Truncate(time.Hour); !hour.Equal(p.hour) {
		p.hour, p.spent = hour, map[uint32]int{}
	}
	p.spent[uid] += letters
	return p.spent[uid] <= lettersPerHour
}
