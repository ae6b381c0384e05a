package account

import (
	"errors"
	"os"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func fake(entries map[string]string, asked *atomic.Int32) *Directory {
	return &Directory{query: func(database, key string) (string, error) {
		asked.Add(1)
		if entry, ok := entries[database+" "+key]; ok {
			return entry, nil
		}
		return "", ErrUnknown
	}}
}

func TestRootIsFoundByNameAndNumber(t *testing.T) {
	d := NewDirectory()
	for _, key := range []string{"root", "0"} {
		if user, err := d.User(key); err != nil || user.Name != "root" || user.UID != 0 {
			t.Errorf("User(%q) = %v, %v", key, user, err)
		}
		if group, err := d.Group(key); err != nil || group != (Group{"root", 0}) {
			t.Errorf("Group(%q) = %v, %v", key, group, err)
		}
	}
}

func TestOddNamesAreUnknown(t *testing.T) {
	d := NewDirectory()
	for _, key := range []string{"", "--help", "-s", "+0", " 0", "4294967296", "a\x00b", "no-such-user", strings.Repeat("a", 1000)} {
		if user, err := d.User(key); !errors.Is(err, ErrUnknown) {
			t.Errorf("User(%q) = %v, %v", key, user, err)
		}
	}
}

func TestGroupsIncludeThePrimaryOne(t *testing.T) {
	d := fake(map[string]string{"passwd ada": "ada:x:7:20:Ada:/home/ada:", "initgroups ada": "ada    30 4 30"}, new(atomic.Int32))
	want := &User{Name: "ada", UID: 7, GID: 20, Home: "/home/ada", Shell: "/bin/sh", Groups: []uint32{4, 20, 30}}
	if got, err := d.User("ada"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestOwnUserNeedsNoEntry(t *testing.T) {
	d := fake(nil, new(atomic.Int32))
	if user, err := d.UserByID(uint32(os.Getuid())); err != nil || user.Name != strconv.Itoa(os.Getuid()) {
		t.Errorf("got %v, %v", user, err)
	}
	if group, err := d.Group(strconv.Itoa(os.Getgid())); err != nil || int(group.GID) != os.Getgid() {
		t.Errorf("got %v, %v", group, err)
	}
}

func TestMissIsAskedOnceUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int32
		d := fake(nil, &asked)
		for round := range int32(2) {
			var callers sync.WaitGroup
			for range 20 {
				callers.Go(func() { _, _ = d.Group("lab") })
			}
			callers.Wait()
			if got := asked.Load(); got != round+1 {
				t.Fatalf("asked %d times by round %d", got, round)
			}
			time.Sleep(missLife)
		}
	})
}

func FuzzEntries(f *testing.F) {
	f.Add("ada:x:7:20:Ada:/home/ada:/bin/sh")
	f.Add("lab:x:30:ada,bob")
	f.Fuzz(func(t *testing.T, entry string) {
		if user, err := parseUser(entry); err == nil && (user.Shell == "" || !strings.HasPrefix(entry, user.Name+":")) {
			t.Errorf("misread as %v", user)
		}
		if group, err := parseGroup(entry); err == nil && !strings.HasPrefix(entry, group.Name+":") {
			t.Errorf("misread as %v", group)
		}
	})
}
