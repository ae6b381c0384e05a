package site

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"quad/internal/node"
)

// DefaultPort is the controller's TCP port, unless an address gives another.
const DefaultPort = "7817"

// Network is how other machines reach the controller.
type Network struct {
	// Listen is the host and port to listen on. While it is empty, nothing listens
	// until a token is made.
	Listen string
	// Address is the host and port that other machines dial; it may be empty.
	Address string
	// local is the nodes that run on the controller's machine; nil means all.
	local map[string]bool
}

// IsLocal reports whether a declared node runs on the controller's machine,
// unless another has joined under its name.
func (n Network) IsLocal(node string) bool { return n.local == nil || n.local[node] }

func readNetwork(t *table) Network {
	defer t.close()
	n := Network{Listen: optional(t, "listen", "", listenAddress), Address: optional(t, "address", "", dialAddress)}
	local := optional(t, "local_nodes", []string{machineName()}, hosts)
	if _, listed := t.values["local_nodes"]; listed || n.Listen != "" {
		n.local = map[string]bool{}
		for _, name := range local {
			n.local[name] = true
		}
	}
	return n
}

func listenAddress(raw any) (string, error) {
	text, err := typed[string](`an address in quotes, such as ":7817"`)(raw)
	if err != nil {
		return "", err
	}
	_, address, err := splitAddress(text)
	return address, err
}

func dialAddress(raw any) (string, error) {
	text, err := typed[string](`an address in quotes, such as "head.example.edu:7817"`)(raw)
	if err != nil {
		return "", err
	}
	return ParseAddress(text)
}

// ParseAddress reads a host to dial, with or without a port, and returns it with one.
func ParseAddress(text string) (string, error) {
	host, address, err := splitAddress(text)
	if err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		return "", fmt.Errorf("%.80q names no machine; give the controller's host name or IP address", text)
	}
	return address, err
}

func splitAddress(text string) (host, address string, err error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = text, DefaultPort
	}
	number, err := strconv.ParseUint(port, 10, 16)
	named := host == "" || net.ParseIP(host) != nil || !slices.ContainsFunc(strings.Split(host, "."), func(label string) bool { return CheckName(label) != nil })
	if strings.Trim(text, "0123456789") == "" || !named || err != nil || number == 0 {
		return "", "", fmt.Errorf(`%.80q is not an address; write a host and a port from 1 to 65535, like "head:7817" or "[fd00::1]:7817"`, text)
	}
	return host, net.JoinHostPort(host, port), nil
}

// AddNodes adds the named nodes that the settings do not declare, to every
// partition that lists no nodes. The settings must not be shared yet.
func (s *Settings) AddNodes(names []string) {
	declared := make(map[string]bool, len(s.Nodes))
	for _, n := range s.Nodes {
		declared[n.Name] = true
	}
	for _, name := range names {
		if declared[name] {
			continue
		}
		n := &node.Node{Name: name, Hardware: &node.Hardware{}, Weight: 1}
		for _, p := range s.Partitions {
			if p.AllNodes {
				p.Nodes, n.Partitions = append(p.Nodes, name), append(n.Partitions, p.Name)
			}
		}
		s.Nodes = append(s.Nodes, n)
	}
}

// HostName is the name that this machine has as a node, unless it is given another.
func HostName() string { return machineName() }
