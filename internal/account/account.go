// Package account looks up users and groups as the system knows them.
//
// Campus accounts live in a directory that only the C library's name service
// switch can reach, and Quad has no cgo, so the package asks getent. Answers
// are shared between callers, who must not change them.
package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// ErrUnknown means that there is no such user or group. Any other error means
// that the question could not be answered.
var ErrUnknown = errors.New("not known on this machine")

const (
	lookupTimeout = 10 * time.Second
	// maxName is Linux's LOGIN_NAME_MAX.
	maxName = 256
	// statusNotFound is how getent exits when the key is not in the database.
	statusNotFound = 2
)

// User is an account.
type User struct {
	Name        string
	UID, GID    uint32
	Home, Shell string
	// Groups is every group of the user, ascending, the primary one included.
	Groups []uint32
}

// Group is a group's name and number.
type Group struct {
	Name string
	GID  uint32
}

// Directory answers lookups from a short-lived cache. It is safe for concurrent use.
//
// The process's own user and group are always known: without an entry, as in a
// container, they are named by their numbers.
type Directory struct {
	query  func(database, key string) (string, error)
	users  cache[*User]
	groups cache[Group]
}

// NewDirectory returns a Directory with nothing cached.
func NewDirectory() *Directory { return &Directory{query: getent} }

// User finds a user by name or number.
func (d *Directory) User(nameOrNumber string) (*User, error) {
	return d.users.get("user", nameOrNumber, d.findUser)
}

// UserByID finds a user by number.
func (d *Directory) UserByID(uid uint32) (*User, error) {
	return d.User(strconv.FormatUint(uint64(uid), 10))
}

// Group finds a group by name or number.
func (d *Directory) Group(nameOrNumber string) (Group, error) {
	return d.groups.get("group", nameOrNumber, d.findGroup)
}

func (d *Directory) findUser(key string) (*User, error) {
	entry, err := d.query("passwd", key)
	if errors.Is(err, ErrUnknown) && key == strconv.Itoa(os.Getuid()) {
		return ownUser()
	}
	if err != nil {
		return nil, err
	}
	user, err := parseUser(entry)
	if err != nil {
		return nil, err
	}
	memberships, err := d.query("initgroups", user.Name)
	if err != nil && !errors.Is(err, ErrUnknown) {
		return nil, err
	}
	for field := range strings.FieldsSeq(strings.TrimPrefix(memberships, user.Name)) {
		gid, err := parseID(field)
		if err != nil {
			return nil, err
		}
		user.Groups = append(user.Groups, gid)
	}
	return user.withSortedGroups(), nil
}

func ownUser() (*User, error) {
	groups, err := os.Getgroups()
	if err != nil {
		return nil, err
	}
	user := &User{
		Name: strconv.Itoa(os.Getuid()), UID: uint32(os.Getuid()), GID: uint32(os.Getgid()),
		Home: cmp.Or(os.Getenv("HOME"), "/"), Shell: "/bin/sh",
	}
	for _, gid := range groups {
		user.Groups = append(user.Groups, uint32(gid))
	}
	return user.withSortedGroups(), nil
}

func (u *User) withSortedGroups() *User {
	u.Groups = append(u.Groups, u.GID)
	slices.Sort(u.Groups)
	u.Groups = slices.Compact(u.Groups)
	return u
}

func (d *Directory) findGroup(key string) (Group, error) {
	entry, err := d.query("group", key)
	if errors.Is(err, ErrUnknown) && key == strconv.Itoa(os.Getgid()) {
		return Group{Name: key, GID: uint32(os.Getgid())}, nil
	}
	if err != nil {
		return Group{}, err
	}
	return parseGroup(entry)
}

func parseUser(entry string) (*User, error) {
	fields := strings.Split(entry, ":")
	if len(fields) != 7 {
		return nil, fmt.Errorf("a passwd entry has %d fields, not 7", len(fields))
	}
	uid, uidErr := parseID(fields[2])
	gid, gidErr := parseID(fields[3])
	if err := cmp.Or(uidErr, gidErr); err != nil {
		return nil, err
	}
	return &User{Name: fields[0], UID: uid, GID: gid, Home: fields[5], Shell: cmp.Or(fields[6], "/bin/sh")}, nil
}

func parseGroup(entry string) (Group, error) {
	fields := strings.Split(entry, ":")
	if len(fields) != 4 {
		return Group{}, fmt.Errorf("a group entry has %d fields, not 4", len(fields))
	}
	gid, err := parseID(fields[2])
	return Group{Name: fields[0], GID: gid}, err
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err
}

// askable reports whether getent would take a key for what it is. It reads a
// sign as part of a number, and wraps one that is too large, so that "+0" and
// "4294967296" would both find root.
func askable(key string) bool {
	if key == "" || len(key) > maxName || strings.ContainsAny(key[:1], "+- ") || strings.ContainsFunc(key, unicode.IsControl) {
		return false
	}
	_, err := parseID(key)
	return err == nil || strings.Trim(key, "0123456789") != ""
}

func getent(database, key string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	program, err := exec.LookPath("getent")
	if err != nil {
		program = "/usr/bin/getent" // a daemon may have no PATH
	}
	out, err := exec.CommandContext(ctx, program, "--", database, key).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == statusNotFound {
		return "", ErrUnknown
	}
	if ctx.Err() != nil {
		return "", fmt.Errorf("the account directory gave no answer in %v", lookupTimeout)
	}
	if err != nil {
		return "", fmt.Errorf("getent %s: %w", database, err)
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}
