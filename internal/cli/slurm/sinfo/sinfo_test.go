package sinfo

import (
	"encoding/json"
	"strings"
	"testing"

	"quad/internal/api"
	"quad/internal/cli/clitest"
	"quad/internal/node"
)

func serve(t *testing.T) {
	machine := func(name string, memory uint64, partitions ...string) *node.Node {
		return &node.Node{Name: name, Partitions: partitions, Responding: true, Agent: &node.Agent{},
			Hardware: &node.Hardware{Cpus: 8, Sockets: 8, CoresPerSocket: 1, ThreadsPerCore: 1, Memory: memory}}
	}
	n1, n2, n3, n10 := machine("n1", 16000, "general", "debug"), machine("n2", 16000, "general"), machine("n3", 32000, "general"), machine("n10", 32000, "general")
	n2.Use = &node.Use{Jobs: 1, Cpus: 3}
	n3.Drain, n3.Reason, n3.ReasonUser = true, "bad disk", "root"
	g1, lost := machine("g1", 32000, "gpu"), machine("x1", 1000, "secret")
	g1.Hardware.Gpus, g1.Use = []*node.GPU{{Type: "l40"}, {Type: "l40"}, {Type: "a100"}}, &node.Use{Jobs: 1, Cpus: 8, Gpus: []uint32{1}}
	lost.Down, lost.Responding, lost.Reason = true, false, "Not responding"
	clitest.Handle(clitest.Start(t), api.GetCluster, func(*api.GetClusterRequest) (*api.Cluster, error) {
		return &api.Cluster{Name: "test", Nodes: []*node.Node{n1, n10, n2, n3, g1, lost}, Partitions: []*node.Partition{
			{Name: "general", Default: true, MaxTime: 12 * 3600}, {Name: "debug", MaxTime: 1800, State: node.Partition_INACTIVE},
			{Name: "gpu"}, {Name: "secret", Hidden: true},
		}}, nil
	})
}

func TestListings(t *testing.T) {
	serve(t)
	for args, want := range map[string]string{
		"": `PARTITION AVAIL  TIMELIMIT  NODES  STATE NODELIST
general*     up   12:00:00      1  drain n3
general*     up   12:00:00      1    mix n2
general*     up   12:00:00      2   idle n[1,10]
debug     inact      30:00      1   idle n1
gpu          up   infinite      1  alloc g1
`,
		"-hs -p general":              "general*     up   12:00:00          1/2/1/4 n[1-3,10]\n",
		"-h -p gpu -t down":           "gpu          up   infinite      0    n/a \n",
		"-hR":                         "bad disk             root      Unknown             n3\n",
		"-aho %F/%C":                  "2/2/2/6/11/21/16/48\n",
		"-hN -o %N@%R":                "g1@gpu\nn1@general\nn1@debug\nn2@general\nn3@general\nn10@general\n",
		"-h -p general -o %m":         "16000+\n",
		"-he -p general -S -m -o %m":  "32000\n16000\n",
		"-had -o %N:%T":               "x1:down*\n",
		"-h -t idle&~drain -o %N":     "n[1,10]\n",
		"-h -t mix,alloc,maint -o %N": "g1,n2\n",
		"-hn g1 -O GresUsed:":         "gpu:l40:1(IDX:1),gpu:a100:0(IDX:N/A)\n",
		"-hn n3 -O StateComplete:":    "idle+drain\n",
	} {
		if got := clitest.Run(Command, nil, strings.Fields(args)...); got != (clitest.Outcome{Stdout: want}) {
			t.Errorf("sinfo %s:\ngot  %+v\nwant %s", args, got, want)
		}
	}
}

func TestEveryFieldShowsAPartitionWithNoNodes(t *testing.T) {
	serve(t)
	for _, c := range allColumns() {
		name, _, _ := strings.Cut(c.Name, ",")
		if got := clitest.Run(Command, nil, "-hp", "gpu", "-t", "down", "-O", "Partition:|,"+name, "-S", name); !strings.HasPrefix(got.Stdout, "gpu|") {
			t.Errorf("%s gave %+v", name, got)
		}
	}
}

func TestJSON(t *testing.T) {
	serve(t)
	var document struct{ Sinfo []rowJSON }
	if err := json.Unmarshal([]byte(clitest.Run(Command, nil, "--json", "-p", "gpu").Stdout), &document); err != nil || len(document.Sinfo) != 1 {
		t.Fatalf("got %+v, %v", document, err)
	}
	if r := document.Sinfo[0]; r.Partition.Name != "gpu" || r.Node.State[0] != "ALLOCATED" || r.CPUs.Allocated != 8 || r.Memory.Most != 32000 {
		t.Errorf("got %+v", r)
	}
}

func FuzzParseStates(f *testing.F) {
	f.Add("idle&~drain")
	f.Add("mix,alloc")
	f.Fuzz(func(t *testing.T, list string) {
		filter, err := parseStates(list)
		if err != nil || strings.ContainsAny(list, ",&~") || list == "" {
			return
		}
		if opposite, _ := parseStates("~" + list); filter.matches(&node.Node{}) == opposite.matches(&node.Node{}) {
			t.Errorf("%q and its opposite agree", list)
		}
	})
}
