package pmi

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// command is a request's attributes, by name.
type command map[string]string

// parse1 reads a line of NAME=VALUE words. A value or a message runs to the end of the line.
func parse1(line string) (command, error) {
	attributes := command{}
	for rest := strings.TrimLeft(line, " "); rest != ""; rest = strings.TrimLeft(rest, " ") {
		name, after, found := strings.Cut(rest, "=")
		if !found || name == "" || strings.Contains(name, " ") {
			return nil, protocolError(fmt.Sprintf("%.40q is not a list of NAME=VALUE words", line))
		}
		if name == "value" || name == "message" || name == "error_msg" {
			attributes[name] = after
			break
		}
		attributes[name], rest, _ = strings.Cut(after, " ")
	}
	return attributes, nil
}

func (c *client) readLine() (string, error) {
	line, err := c.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return "", protocolError(fmt.Sprintf("a line is longer than %d bytes", maxCommand))
	}
	return strings.TrimSuffix(string(line), "\n"), err
}

// serve1 answers lines of PMI-1, which is also how a client of PMI-2 begins.
func (c *client) serve1() error {
	for {
		line, err := c.readLine()
		if err != nil {
			return err
		}
		request, err := parse1(line)
		if err != nil {
			return err
		}
		if err := c.answer1(request); err != nil {
			return err
		}
	}
}

func (c *client) reply1(format string, args ...any) error {
	_, err := fmt.Fprintf(c.out, "cmd="+format+"\n", args...)
	return err
}

// refuse1 fails a request. The message is one word, as clients expect.
func (c *client) refuse1(reply, message string) error {
	return c.reply1("%s rc=-1 msg=%s", reply, strings.ReplaceAll(message, " ", "_"))
}

func (c *client) answer1(request command) error {
	switch name := cmp.Or(request["cmd"], request["mcmd"]); name {
	case "init":
		return c.init(request["pmi_version"])
	case "get_maxes":
		return c.reply1("maxes rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d", maxName, maxKey, maxValue)
	case "get_appnum":
		return c.reply1("appnum rc=0 appnum=0")
	case "get_universe_size":
		return c.reply1("universe_size rc=0 size=%d", c.size)
	case "get_my_kvsname":
		return c.reply1("my_kvsname rc=0 kvsname=%s", c.name)
	case "put":
		if err := c.put(request["key"], request["value"]); err != nil {
			return c.refuse1("put_result", err.Error())
		}
		return c.reply1("put_result rc=0")
	case "get":
		value, found := c.get(request["key"])
		if !found {
			return c.refuse1("get_result", "no such key")
		}
		return c.reply1("get_result rc=0 value=%s", value)
	case "barrier_in":
		if err := c.barrier(c.rank); err != nil {
			return err // clients take any reply for success
		}
		return c.reply1("barrier_out rc=0")
	case "finalize":
		c.host.Finished(c.rank)
		return c.reply1("finalize_ack rc=0")
	case "abort":
		status, _ := strconv.Atoi(request["exitcode"])
		c.host.Aborted(c.rank, status, cmp.Or(request["error_msg"], request["message"]))
		return nil
	case "publish_name", "unpublish_name", "lookup_name":
		return c.refuse1(strings.TrimSuffix(name, "name")+"result", notServed)
	case "spawn":
		return c.refuseSpawn()
	default:
		return protocolError(fmt.Sprintf("%.40q is not a command", name))
	}
}

const notServed = "srun neither spawns processes nor publishes names, so start this program with mpiexec"

func (c *client) init(version string) error {
	switch version {
	case "1":
		c.host.Joined(c.rank)
		return c.reply1("response_to_init rc=0 pmi_version=1 pmi_subversion=1")
	case "2":
		c.host.Joined(c.rank)
		if err := c.reply1("response_to_init rc=0 pmi_version=2 pmi_subversion=0"); err != nil {
			return err
		}
		return c.serve2()
	}
	return c.reply1("response_to_init rc=-1 pmi_version=2 pmi_subversion=0")
}

// refuseSpawn reads the lines of one program to spawn. Only the last of a request's programs is answered.
func (c *client) refuseSpawn() error {
	var total, soFar string
	for {
		line, err := c.readLine()
		if err != nil {
			return err
		}
		switch name, value, _ := strings.Cut(line, "="); name {
		case "totspawns":
			total = value
		case "spawnssofar":
			soFar = value
		case "endcmd":
			if soFar != total {
				return nil
			}
			return c.refuse1("spawn_result", notServed)
		}
	}
}
