package pmi

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

// diary is a host of one node that notes what it is told.
type diary []string

func (d *diary) Joined(int)   { *d = append(*d, "joined") }
func (d *diary) Finished(int) { *d = append(*d, "finished") }
func (d *diary) Aborted(_, status int, message string) {
	*d = append(*d, fmt.Sprint("aborted ", status, " ", message))
}
func (d *diary) Failed(_ int, err error)            { *d = append(*d, err.Error()) }
func (*diary) Gather(data []byte) ([][]byte, error) { return [][]byte{data}, nil }

func talk(s *Server, rank int, input string) string {
	var output strings.Builder
	s.Serve(rank, struct {
		io.Reader
		io.Writer
	}{strings.NewReader(input), &output})
	return output.String()
}

const (
	hello2   = "cmd=init pmi_version=2 pmi_subversion=0\n"
	welcome2 = "cmd=response_to_init rc=0 pmi_version=2 pmi_subversion=0\n"
)

func framed(messages ...string) (text string) {
	for _, message := range messages {
		text += fmt.Sprintf("%-6d%s", len(message), message)
	}
	return text
}

var conversations = []struct{ name, input, output, told string }{
	{"a value keeps its spaces", "cmd=put kvsname=w key=k value=a b=c\ncmd=barrier_in\ncmd=get kvsname=w key=k\n",
		"cmd=put_result rc=0\ncmd=barrier_out rc=0\ncmd=get_result rc=0 value=a b=c\n", ""},
	{"a missing key", "cmd=get key=k\n", "cmd=get_result rc=-1 msg=no_such_key\n", ""},
	{"a long value", "cmd=put key=k value=" + strings.Repeat("v", maxValue+1) + "\n",
		"cmd=put_result rc=-1 msg=a_value_may_have_at_most_1024_bytes\n", ""},
	{"a later version", "cmd=init pmi_version=3\n", "cmd=response_to_init rc=-1 pmi_version=2 pmi_subversion=0\n", ""},
	{"an abort", "cmd=abort exitcode=3 message=no more\n", "", "aborted 3 no more"},
	{"a spawn of two programs", "mcmd=spawn\ntotspawns=2\nspawnssofar=1\nendcmd\nmcmd=spawn\ntotspawns=2\nspawnssofar=2\nendcmd\n",
		"cmd=spawn_result rc=-1 msg=" + strings.ReplaceAll(notServed, " ", "_") + "\n", ""},
	{"other text", "hello world\n", "", "--mpi=none"},
	{"an endless line", strings.Repeat("x", 2*maxCommand), "", "longer than 4096 bytes"},
	{"semicolons", hello2 + framed("cmd=kvs-put;key=k;value=a;;b;;;", "cmd=kvs-get;"+threadKey+"=7;key=k;", "cmd=finalize;"),
		welcome2 + framed("cmd=kvs-put-response;rc=0;", "cmd=kvs-get-response;"+threadKey+"=7;rc=0;found=TRUE;value=a;;b;;;", "cmd=finalize-response;rc=0;"),
		"joined,finished"},
	{"a huge message", hello2 + "999999", welcome2, "not a length"},
	{"an open attribute", hello2 + framed("cmd=finalize"), welcome2, "NAME=VALUE;"},
}

func TestConversations(t *testing.T) {
	for _, c := range conversations {
		t.Run(c.name, func(t *testing.T) {
			var told diary
			if got := talk(NewServer("w", [][]int{{0}}, 0, &told), 0, c.input); got != c.output {
				t.Errorf("got %q, want %q", got, c.output)
			}
			if got := strings.Join(told, ","); !strings.Contains(got, c.told) || c.told == "" && got != "" {
				t.Errorf("the host was told %q, want %q", got, c.told)
			}
		})
	}
}

func TestBarrierFailsWhenARankExits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var told diary
		s := NewServer("w", [][]int{{0, 1}}, 0, &told)
		output := make(chan string)
		go func() { output <- talk(s, 0, "cmd=barrier_in\n") }()
		synctest.Wait()
		s.Exited(1)
		if got := <-output; got != "" || len(told) != 1 || !strings.HasPrefix(told[0], "rank 1 has exited") {
			t.Errorf("the rank got %q, and the host %q", got, told)
		}
	})
}

func TestShareIsBounded(t *testing.T) {
	s := NewServer("w", [][]int{{0}}, 0, &diary{})
	value := strings.Repeat("v", maxValue)
	for i := 0; s.put(fmt.Sprint(i), value) == nil; i++ {
		if i > MaxShare/maxValue {
			t.Fatal("there is no limit")
		}
	}
	if size := len(s.fresh.encode()); size > MaxShare {
		t.Errorf("the share has %d bytes", size)
	}
	if err := s.put("0", value); err != nil {
		t.Errorf("replacing a value: %v", err)
	}
}

// layOut puts each rank on the node that a function gives.
func layOut(size int, nodeOf func(rank int) int) (ranks [][]int) {
	for rank := range size {
		for len(ranks) <= nodeOf(rank) {
			ranks = append(ranks, nil)
		}
		ranks[nodeOf(rank)] = append(ranks[nodeOf(rank)], rank)
	}
	return ranks
}

func TestProcessMapping(t *testing.T) {
	for _, c := range []struct {
		size   int
		nodeOf func(int) int
		want   string
	}{
		{6, func(r int) int { return r / 2 }, "(vector,(0,3,2))"},
		{5, func(r int) int { return r / 2 }, "(vector,(0,2,2),(2,1,1))"},
		{5, func(r int) int { return r % 3 }, "(vector,(0,3,1),(0,2,1))"},
		{1001, func(r int) int { return r % 4 }, "(vector,(0,4,1))"},
		{1000, func(r int) int { return r * r % 1009 }, ""},
	} {
		if got := processMapping(layOut(c.size, c.nodeOf), c.size); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestMappingReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 20).Draw(t, "pattern")
		size := rapid.IntRange(1, 600).Draw(t, "size")
		nodeOf := func(rank int) int { return pattern[rank%len(pattern)] }
		var nodes []int
		for _, block := range strings.Split(processMapping(layOut(size, nodeOf), size), ",(")[1:] {
			var first, count, each int
			if _, err := fmt.Sscanf(block, "%d,%d,%d)", &first, &count, &each); err != nil {
				t.Fatal(err)
			}
			for node := range count {
				nodes = append(nodes, slices.Repeat([]int{first + node}, each)...)
			}
		}
		for rank := range size {
			if nodes[rank%len(nodes)] != nodeOf(rank) {
				t.Fatalf("rank %d is misplaced in %v", rank, nodes)
			}
		}
	})
}

func FuzzServe(f *testing.F) {
	for _, c := range conversations {
		f.Add(c.input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		s := NewServer("w", [][]int{{0}}, 0, &diary{})
		if strings.Contains(input, "info-getnodeattr") {
			s.Close() // or it might wait
		}
		if output := talk(s, 0, input); output != "" && !strings.HasPrefix(output, "cmd=") {
			t.Errorf("the reply is %q", output)
		}
	})
}

func FuzzParse2(f *testing.F) {
	f.Add("k", "a;b=;")
	f.Fuzz(func(t *testing.T, key, value string) {
		got, err := parse2(attribute("key", key) + attribute("value", value))
		if want := (command{"key": key, "value": value}); err != nil || !maps.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	})
}

func FuzzMerge(f *testing.F) {
	f.Add([]byte("k\x00v\x00j\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second table
		if first.merge(data) != nil {
			return
		}
		if err := second.merge(first.encode()); err != nil || !maps.Equal(first.values, second.values) || first.bytes != second.bytes {
			t.Errorf("%v became %v, %v", first, second, err)
		}
	})
}
