package hardware

import (
	"context"
	"fmt"
	"io/fs"
	"os/exec"
	"path"
	"strings"
	"time"

	"quad/internal/node"
)

// fabricTimeout bounds a question to a switch.
const fabricTimeout = 2 * time.Second

// ports lists the InfiniBand ports, but not those that carry Ethernet.
func ports(root fs.FS) []*node.Port {
	dirs, _ := fs.Glob(root, "sys/class/infiniband/*/ports/*")
	var found []*node.Port
	for _, dir := range dirs {
		attribute := func(name string) string {
			text, _ := fs.ReadFile(root, dir+"/"+name)
			return strings.TrimSpace(string(text))
		}
		if attribute("link_layer") != "InfiniBand" {
			continue
		}
		adapter, number := path.Base(path.Dir(path.Dir(dir))), path.Base(dir)
		port := &node.Port{Name: adapter + ":" + number, Active: strings.HasSuffix(attribute("state"), ": ACTIVE")}
		_, _ = fmt.Sscanf(attribute("rate"), "%d", &port.Gigabits)
		if port.Active {
			port.Switch = neighbour(adapter, number)
		}
		found = append(found, port)
	}
	return found
}

// neighbour names the switch at the other end of a port's cable by its GUID,
// since many switches share one description. It takes root and infiniband-diags.
func neighbour(adapter, port string) string {
	ctx, cancel := context.WithTimeout(context.Background(), fabricTimeout)
	defer cancel()
	query := exec.CommandContext(ctx, "smpquery", "-C", adapter, "-P", port, "-D", "nodeinfo", "0,"+port)
	query.WaitDelay = fabricTimeout
	output, _ := query.Output()
	fields := map[string]string{}
	for line := range strings.Lines(string(output)) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.Trim(value, ". \n")
	}
	if fields["NodeType"] != "Switch" || fields["Guid"] == "" {
		return ""
	}
	return "ib-" + strings.TrimPrefix(fields["Guid"], "0x")
}
