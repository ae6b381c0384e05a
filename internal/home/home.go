// Package home knows where a cluster keeps its files on this machine.
package home

import (
	"cmp"
	"os"
	"path/filepath"
)

// Variable is the environment variable that names the folder.
const Variable = "QUAD_HOME"

// System is the folder of a cluster that root runs for everyone.
const System Dir = "/var/lib/quad"

// Dir is the absolute path of a cluster's folder.
type Dir string

// Own is the folder of the cluster that this user would start.
func Own() Dir {
	if dir := os.Getenv(Variable); dir != "" {
		absolute, _ := filepath.Abs(dir)
		return Dir(cmp.Or(absolute, dir))
	}
	if os.Geteuid() == 0 {
		return System
	}
	state := cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local/state"))
	return Dir(filepath.Join(state, "quad"))
}

// Find is the folder of the cluster that this user's commands talk to: the one
// that QUAD_HOME names, else their own if it is up, else the machine's.
func Find() Dir {
	own := Own()
	if os.Getenv(Variable) == "" && !exists(own.Socket()) && exists(string(System)) {
		return System
	}
	return own
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (d Dir) join(names ...string) string { return filepath.Join(string(d), filepath.Join(names...)) }

// Settings is the settings file, which need not exist.
func (d Dir) Settings() string { return d.join("quad.toml") }

// Socket is where commands and local agents reach the controller. It exists
// from "quad up" until "quad down", through any crash or restart.
func (d Dir) Socket() string { return d.join("quad.sock") }

// APISocket serves the same calls by Connect, gRPC and JSON.
func (d Dir) APISocket() string { return d.join("api.sock") }

// Store is the database, in a folder that only the controller can read.
func (d Dir) Store() string { return d.join("store", "quad.db") }

// Membership says which cluster this machine has joined. Only a joined machine has it.
func (d Dir) Membership() string { return d.join("joined.json") }

// Identity is a joined machine's key and certificates, which only its daemons can read.
func (d Dir) Identity() string { return d.join("identity.pem") }

// LinkState is how a joined machine's link to the controller last stood.
func (d Dir) LinkState() string { return d.join("link.json") }

// Spool is the folder of one node's agent and shepherds.
func (d Dir) Spool(node string) string { return d.join("nodes", node) }

// Door is the socket at which commands reach the jobs on a node of this machine.
func (d Dir) Door(node string) string { return d.join("nodes", node, "door.sock") }

// Log is a daemon's log file.
func (d Dir) Log(daemon string) string { return d.join("log", daemon+".log") }

// Lock is the file that a daemon holds locked while it runs.
func (d Dir) Lock(daemon string) string { return d.join("run", daemon+".lock") }

// Links is where the Slurm command names go when they cannot go beside quad.
func (d Dir) Links() string { return d.join("bin") }
