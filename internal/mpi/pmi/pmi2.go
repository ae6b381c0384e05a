package pmi

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// lengthDigits is the width of the decimal length that comes before each message of PMI-2.
const lengthDigits = 6

// threadKey names the attribute by which a threaded client matches a reply to its request.
const threadKey = "thrid" //nolint:misspell // the protocol's word

// parse2 reads attributes of the form "NAME=VALUE;", where ";;" in a value stands for a semicolon.
func parse2(text string) (command, error) {
	attributes := command{}
	for text != "" {
		name, rest, _ := strings.Cut(text, "=")
		end := 0
		for end < len(rest) && (rest[end] != ';' || strings.HasPrefix(rest[end:], ";;")) {
			if rest[end] == ';' {
				end++
			}
			end++
		}
		if name == "" || end == len(rest) {
			return nil, protocolError(fmt.Sprintf("%.40q is not a list of NAME=VALUE; attributes", text))
		}
		attributes[name], text = strings.ReplaceAll(rest[:end], ";;", ";"), rest[end+1:]
	}
	return attributes, nil
}

func attribute(name, value string) string {
	return name + "=" + strings.ReplaceAll(value, ";", ";;") + ";"
}

func (c *client) read2() (command, error) {
	var header [lengthDigits]byte
	if _, err := io.ReadFull(c.in, header[:]); err != nil {
		return nil, err
	}
	length, err := strconv.Atoi(strings.TrimSpace(string(header[:])))
	if err != nil || length < 0 || length > maxCommand {
		return nil, protocolError(fmt.Sprintf("%q is not a length from 0 to %d", header, maxCommand))
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(c.in, text); err != nil {
		return nil, err
	}
	return parse2(string(text))
}

// serve2 answers messages of PMI-2 until the client finalizes.
func (c *client) serve2() error {
	for {
		request, err := c.read2()
		if err != nil {
			return err
		}
		name := request["cmd"]
		if name == "abort" {
			c.host.Aborted(c.rank, 1, request["msg"])
			continue
		}
		reply := attribute("cmd", name+"-response")
		if thread, found := request[threadKey]; found {
			reply += attribute(threadKey, thread)
		}
		if answer, err := c.answer2(request); err != nil {
			reply += "rc=-1;" + attribute("errmsg", err.Error())
		} else {
			reply += "rc=0;" + answer
		}
		if _, err := fmt.Fprintf(c.out, "%-*d%s", lengthDigits, len(reply), reply); err != nil || name == "finalize" {
			return err
		}
	}
}

// answer2 returns the attributes of the reply.
func (c *client) answer2(request command) (string, error) {
	switch request["cmd"] {
	case "fullinit":
		return fmt.Sprintf("pmi-version=2;pmi-subversion=0;rank=%d;size=%d;appnum=0;debugged=FALSE;pmiverbose=FALSE;", c.rank, c.size), nil
	case "job-getid":
		return attribute("jobid", c.name), nil
	case "kvs-put":
		return "", c.put(request["key"], request["value"])
	case "kvs-fence":
		return "", c.barrier(c.rank)
	case "kvs-get":
		return lookup(c.get(request["key"])), nil
	case "info-getjobattr":
		return lookup(c.jobAttribute(request["key"])), nil
	case "info-putnodeattr":
		return "", c.putNodeAttribute(request["key"], request["value"])
	case "info-getnodeattr":
		return lookup(c.nodeAttribute(request["key"], strings.EqualFold(request["wait"], "true"))), nil
	case "ring":
		return c.ring(request["ring-left"], request["ring-right"])
	case "finalize":
		c.host.Finished(c.rank)
		return "", nil
	case "spawn", "job-connect", "job-disconnect", "name-publish", "name-unpublish", "name-lookup":
		return "", errors.New(notServed)
	}
	return "", errors.New("no such command")
}

func lookup(value string, found bool) string {
	if !found {
		return "found=FALSE;"
	}
	return "found=TRUE;" + attribute("value", value)
}

// ring gives each rank what its two neighbours offer it. MVAPICH starts this way.
func (c *client) ring(toLeft, toRight string) (string, error) {
	key := func(side string, rank int) string { return fmt.Sprintf("PMI ring %s %d", side, (rank+c.size)%c.size) }
	if err := errors.Join(c.put(key("right", c.rank-1), toLeft), c.put(key("left", c.rank+1), toRight), c.barrier(c.rank)); err != nil {
		return "", err
	}
	left, _ := c.get(key("left", c.rank))
	right, _ := c.get(key("right", c.rank))
	return attribute("ring-count", strconv.Itoa(c.rank)) + attribute("ring-left", left) + attribute("ring-right", right), nil
}
