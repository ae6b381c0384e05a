package home

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Membership is what a machine knows of the cluster that it has joined. It
// grants nothing: the controller goes by its own record.
type Membership struct {
	// Address is the controller's host and port.
	Address string `json:"address"`
	Name    string `json:"name"`
	Compute bool   `json:"compute"`
	Login   bool   `json:"login"`
}

// Joined returns the machine's membership, or nil if it has joined no cluster.
func (d Dir) Joined() (*Membership, error) { return readJSON[Membership](d.Membership()) }

// SetJoined records the machine's membership.
func (d Dir) SetJoined(m Membership) error { return writeJSON(d.Membership(), m) }

// Link is the outcome of the gateway's last attempt to reach the controller.
type Link struct {
	// Problem is empty while the link is up.
	Problem string `json:"problem"`
}

// Link returns how the link stands, or nil before the gateway's first attempt.
func (d Dir) Link() (*Link, error) { return readJSON[Link](d.LinkState()) }

// SetLink records how the link stands.
func (d Dir) SetLink(l Link) error { return writeJSON(d.LinkState(), l) }

func readJSON[T any](path string) (*T, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		return nil, fmt.Errorf("%s is damaged (%w); correct it, or delete it and join again", path, err)
	}
	return value, nil
}

func writeJSON[T any](path string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return Replace(path, append(data, '\n'), 0o644)
}

// Replace writes a file so that readers, even after a crash, find either what it
// held before or all of data.
func Replace(path string, data []byte, mode fs.FileMode) error {
	fresh, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(fresh.Name())
	_, err = fresh.Write(data)
	if err := errors.Join(err, fresh.Chmod(mode), fresh.Sync(), fresh.Close()); err != nil {
		return err
	}
	return os.Rename(fresh.Name(), path)
}
