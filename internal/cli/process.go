// Package cli is what every command shares: its view of the process, how it
// ends, and how it prints what users wrote.
//
// Start-up is most of a command's cost, and all commands are one program. No
// package of that program may do work when it is initialised, or import net,
// net/http, os/user or regexp.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"quad/internal/cli/option"
	"quad/internal/client"
	"quad/internal/home"
)

// Command is a program that quad acts as when it is called by that name.
type Command struct {
	Name    string
	Summary string
	Run     func(*Process) error
	// Reference lists what the command takes, for the compatibility table.
	Reference func() []Section
}

// Section is one list of a command's reference: its options, or its fields.
type Section struct {
	Title   string
	Entries []option.Doc
}

// Process is what a command sees of the outside.
type Process struct {
	Name           string
	Args           []string
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	client *client.Client
}

// NewProcess describes this process, running the named command.
func NewProcess(name string, args []string) *Process {
	return &Process{Name: name, Args: args, Env: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
}

// LookupEnv is os.LookupEnv for the process.
func (p *Process) LookupEnv(name string) (string, bool) {
	for _, entry := range p.Env {
		if len(entry) > len(name) && entry[len(name)] == '=' && strings.HasPrefix(entry, name) {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

// Getenv is os.Getenv for the process.
func (p *Process) Getenv(name string) string {
	value, _ := p.LookupEnv(name)
	return value
}

// Client returns the process's connection to the cluster.
func (p *Process) Client() *client.Client {
	if p.client == nil {
		p.client = client.New(home.Find())
		p.client.OnWait = func() { p.Warn("the controller is not answering; waiting for it to come back") }
	}
	return p.client
}

// Warn writes a warning to standard error.
func (p *Process) Warn(format string, args ...any) {
	fmt.Fprintf(p.Stderr, "%s: warning: %s\n", p.Name, Printable(fmt.Sprintf(format, args...)))
}

// Complain writes an error to standard error.
func (p *Process) Complain(err error) {
	for line := range strings.Lines(err.Error()) {
		fmt.Fprintf(p.Stderr, "%s: error: %s\n", p.Name, Printable(strings.TrimSuffix(line, "\n")))
	}
}

// Exit is an error that ends a command with that status, and prints nothing.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Status reports a command's error, if it has one, and returns its exit status.
func (p *Process) Status(err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[Exit](err); ok {
		return int(status)
	}
	p.Complain(err)
	return 1
}
