package site

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// importFiles imports slurm.conf from a folder of these files, given as name, text, name, text.
func importFiles(t *testing.T, files ...string) (*Imported, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for file := range slices.Chunk(files, 2) {
		if err := errors.Join(os.MkdirAll(filepath.Dir(file[0]), 0o700), os.WriteFile(file[0], []byte(file[1]), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return Import("slurm.conf")
}

func importText(text string) (*Imported, error) {
	var conf confReader
	if err := conf.read("slurm.conf", text); err != nil {
		return nil, err
	}
	return convert("slurm.conf", conf.lines)
}

func TestImport(t *testing.T) {
	for _, c := range []struct {
		name, conf, want string
		omitted          []string
	}{{
		name: "cluster and job settings",
		conf: "ClusterName=Campus\nKillWait=2 MinJobAge=60\nMaxArraySize=1001\nMaxJobCount=10k\nFirstJobId=500\nJobRequeue=0\n" +
			"SlurmdTimeout=120\nDefMemPerCPU=2048\nSlurmUser=slurm\nSelectType=select/cons_tres",
		want: `cluster = "campus"
			node_timeout = "2m"
			jobs = {kill_wait = "2s", keep_listed = "1m", max_array_size = 1001, max_jobs = 10240, first_id = 500, requeue = false, default_memory_per_cpu = "2G"}`,
		omitted: []string{"SlurmUser"},
	}, {
		name: "defaults apply to later lines, and add up",
		conf: "NodeName=a CPUs=2\nNodeName=DEFAULT CPUs=8 Feature=ib\nNodeName=default RealMemory=100\nNodeName=b\nNodeName=c Procs=4 Features=\n" +
			"PartitionName=DEFAULT Nodes=b MaxTime=90 DefMemPerCPU=10\nPartitionName=p\nPartitionName=q MaxTime=INFINITE DefMemPerNode=20",
		want: `node = [{names = "a", cpus = 2}, {names = "b", cpus = 8, memory = "100M", features = ["ib"]}, {names = "c", cpus = 4, memory = "100M"}]
			partition = [{name = "p", nodes = "b", max_time = "90m", default_memory_per_cpu = "10M"}, {name = "q", nodes = "b", default_memory_per_node = "20M"}]`,
	}, {
		name:    "topology",
		conf:    "NodeName=a Boards=2 SocketsPerBoard=2 CoresPerSocket=4\nNodeName=b CPUs=12 Sockets=2 CoresPerSocket=4\nNodeName=c Boards=1 CPUs=8",
		want:    `node = [{names = "a", cpus = 16, sockets = 4}, {names = "b", cpus = 12}, {names = "c", sockets = 8}]`,
		omitted: []string{"Sockets=2 (it does not agree with CPUs=12)", "CoresPerSocket=4 (it does not agree with CPUs=12)"},
	}, {
		name:    "GPUs",
		conf:    "NodeName=a Gres=gpu:a100:2(S:0,1),mps:200,gpu:1\nNodeName=b Gres=gpu State=DRAIN Reason=\"fan # 2\"",
		want:    `node = [{names = "a", gpus = ["a100:2", "1"]}, {names = "b", gpus = ["1"]}]`,
		omitted: []string{`Gres=gpu:a100:2(S:0,1),mps:200,gpu:1 (only ["a100:2", "1"] is kept)`, "State=DRAIN (Quad has no such choice)", "Reason"},
	}, {
		name: "node sets, ALL and no nodes",
		conf: "NodeSet=fast Feature=ib Nodes=c\nNodeName=a[1-2] Features=x,ib\nNodeName=b,c,d\n" +
			"PartitionName=p Nodes=fast,b\nPartitionName=q Nodes=ALL\nPartitionName=r Nodes= Hidden=YES",
		want: `node = [{names = "a[1-2]", features = ["x", "ib"]}, {names = "b,c,d"}]
			partition = [{name = "p", nodes = "c,a[1-2],b"}, {name = "q"}, {name = "r", nodes = "", hidden = true}]`,
	}, {
		name: "partition limits",
		conf: "MaxMemPerNode=9000\nNodeName=a\n" +
			"PartitionName=p Nodes=a Default=YES Priority=5 State=DRAIN MinNodes=0 MaxNodes=UNLIMITED MaxTime=0:30 DefaultTime=60 AllowGroups=ALL\n" +
			"PartitionName=q Nodes=a Default=YES PriorityTier=3 PriorityJobFactor=9 MaxNodes=2 MaxCPUsPerNode=4 MaxMemPerCPU=50 \\\n" +
			"  OverSubscribe=EXCLUSIVE AllowGroups=g1,g2 DenyAccounts=guests",
		want: `node = [{names = "a"}]
			partition = [{name = "p", nodes = "a", tier = 5, priority_factor = 5, state = "drain", max_time = "1m", max_memory_per_node = "9000M"},
			{name = "q", nodes = "a", default = true, tier = 3, priority_factor = 9, max_nodes = 2, max_cpus_per_node = 4, max_memory_per_cpu = "50M", exclusive = true, allow_groups = ["g1", "g2"], deny_accounts = ["guests"]}]`,
		omitted: []string{"Default=YES (a later partition is the default)", "DefaultTime=60 (where it is over MaxTime)"},
	}, {
		name:    "whole nodes, a repeated key, and nodes that are down",
		conf:    "SelectType=select/linear\nKillWait=1\nKillWait=3\nNodeName=a\nDownNodes=a State=DOWN\nPartitionName=p Nodes=a OverSubscribe=NO",
		want:    "jobs.kill_wait = '3s'\nnode = [{names = 'a'}]\npartition = [{name = 'p', nodes = 'a', exclusive = true}]",
		omitted: []string{"KillWait=1 (a later KillWait replaces it)", "DownNodes"},
	}, {
		name: "priorities, enforcement, licences and hooks",
		conf: "PriorityType=priority/multifactor\nPriorityWeightFairshare=10000\nPriorityWeightAge=0\nPriorityDecayHalfLife=0\nPriorityMaxAge=2-0\n" +
			"PriorityCalcPeriod=1\nAccountingStorageEnforce=safe,wckeys\nLicenses=matlab:10,ansys\n" +
			"Prolog=/etc/prolog\nEpilog=/etc/epilog.d/*\nHealthCheckProgram=/usr/sbin/nhc\nHealthCheckInterval=600",
		want: `licenses = ["matlab:10", "ansys:1"]
			policy = {fair_share_weight = 10000, half_life = "never", max_age = "2d", calc_period = "1m", enforce = ["associations", "limits"]}
			hooks = {prolog = "/etc/prolog", health_check = "/usr/sbin/nhc", health_interval = "10m"}`,
		omitted: []string{`AccountingStorageEnforce=safe,wckeys (only ["associations", "limits"] is kept)`, "Epilog=/etc/epilog.d/* (Quad has no such choice)"},
	}, {
		name: "weights of zero are first in, first out",
		conf: "PriorityWeightAge=0\nAccountingStorageEnforce=none",
		want: `policy = {order = "easy", enforce = []}`,
	}, {
		name:    "weights under priority/basic",
		conf:    "PriorityType=priority/basic\nPriorityWeightAge=5",
		want:    `policy.order = "easy"`,
		omitted: []string{"PriorityWeightAge=5 (priority/basic has no weights)"},
	}, {
		name: "preemption and billing",
		conf: "PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\nNodeName=a\nPartitionName=p Nodes=ALL GraceTime=90 QOS=Part AllowQos=a,b\n" +
			"PartitionName=q Nodes=ALL PreemptMode=OFF TRESBillingWeights=\"CPU=1.0,Mem=0.25G,GRES/gpu=2,GRES/mps=1\"\n" +
			"PartitionName=r Nodes=ALL PreemptMode=SUSPEND TRESBillingWeights=Mem=0.5",
		want: `node = [{names = "a"}]
			partition = [{name = "p", preempt_mode = "requeue", grace_time = "90s", qos = "part", allow_qos = ["a", "b"]},
			{name = "q", billing_weights = {cpu = 1, mem = 0.25, "gres/gpu" = 2}}, {name = "r", billing_weights = {mem = 512}}]`,
		omitted: []string{
			`TRESBillingWeights=CPU=1.0,Mem=0.25G,GRES/gpu=2,GRES/mps=1 (only {"cpu" = 1, "mem" = 0.25, "gres/gpu" = 2} is kept)`,
			`PreemptMode=SUSPEND (only "off" is kept)`,
		},
	}, {
		name:    "preemption by QOS",
		conf:    "PreemptType=preempt/qos\nPreemptMode=CANCEL",
		omitted: []string{"PreemptType=preempt/qos (Quad has no such choice)", "PreemptMode=CANCEL (it needs PreemptType=preempt/partition_prio)"},
	}} {
		t.Run(c.name, func(t *testing.T) {
			imported, err := importText(c.conf)
			if err != nil {
				t.Fatal(err)
			}
			if !reflect.DeepEqual(mustParse(t, string(imported.Text)), mustParse(t, c.want)) {
				t.Errorf("got\n%s\nwant\n%s", imported.Text, c.want)
			}
			var omitted []string
			for _, o := range imported.Omitted {
				omitted = append(omitted, o.What)
			}
			if !slices.Equal(omitted, c.omitted) {
				t.Errorf("omitted %q, want %q", omitted, c.omitted)
			}
		})
	}
}

func TestImportFollowsIncludes(t *testing.T) {
	imported, err := importFiles(t,
		"slurm.conf", "\uFEFFClusterName=c\r\nNodeName=DEFAULT CPUs=4\r\ninclude parts/%c.conf # nodes\r\nPartitionName=p Nodes=ALL\r\n",
		"parts/c.conf", "\uFEFFNodeName=a\nInclude \"more nodes.conf\"",
		"parts/more nodes.conf", "\nNodeName=b Port=1")
	if err != nil {
		t.Fatal(err)
	}
	if want := "cluster = 'c'\nnode = [{names = 'a,b', cpus = 4}]\npartition = [{name = 'p'}]"; !reflect.DeepEqual(mustParse(t, string(imported.Text)), mustParse(t, want)) {
		t.Errorf("got\n%s\nwant\n%s", imported.Text, want)
	}
	if want := []Omission{{"Port", "parts/more nodes.conf", 2}}; !slices.Equal(imported.Omitted, want) {
		t.Errorf("omitted %v, want %v", imported.Omitted, want)
	}
}

func TestImportFaultsNameTheirPlace(t *testing.T) {
	for _, c := range []struct{ conf, other, want string }{
		{"", "", "slurm.conf: it holds no settings"},
		{"\nNodeName=a CPUs", "", `slurm.conf:2: "CPUs" is not Key=Value`},
		{"NodeName=a Reason=\"open", "", "slurm.conf:1: the value of Reason has no closing quote"},
		{"NodeName=", "", "slurm.conf:1: NodeName has no value"},
		{"NodeName=a \\\nNodeName=b", "", "slurm.conf:1: NodeName is not first on its line"},
		{"NodeName=a \\\n CPUs=1\nNodeName=b CPUs=many", "", "slurm.conf:3: CPUs=many: it must be a whole number"},
		{"NodeName=a RealMemory=16.000", "", "slurm.conf:1: RealMemory=16.000: it must be a whole number of megabytes"},
		{"NodeName=a\nInclude other", "\n\nNodeName=a", "other:3: node a is declared twice"},
		{"NodeName=a\nPartitionName=p Nodes=b", "", `slurm.conf:2: partition p has the node "b"`},
		{"Include missing", "", "slurm.conf:1: Include missing: cannot read it: no such file"},
		{"Include other", "Include ./slurm.conf", "other:1: Include slurm.conf: it includes itself"},
		{strings.Repeat("Include other\n", maxIncludes), "", "slurm.conf:1000: Include other: more than 1000 files"},
		{"Include other\nInclude other", strings.Repeat("#", MaxFileBytes/2), "slurm.conf:2: Include other: there is more than 4 MiB"},
	} {
		if _, err := importFiles(t, "slurm.conf", c.conf, "other", c.other); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%.60q: got %v, want %s", c.conf, err, c.want)
		}
	}
}

func TestImportIgnoresHowALineIsWritten(t *testing.T) {
	lines := [][][2]string{
		{{"KillWait", "7"}},
		{{"NodeName", "n[1-2]"}, {"CPUs", "8"}, {"Features", "Intel,ib"}},
		{{"PartitionName", "Big"}, {"Nodes", "n2"}, {"MaxTime", "1-00:00:00"}},
	}
	want := mustParse(t, `jobs.kill_wait = "7s"
		node = [{names = "n[1-2]", cpus = 8, features = ["Intel", "ib"]}]
		partition = [{name = "Big", nodes = "n2", max_time = "1d"}]`)
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "form") }
		var conf strings.Builder
		end := pick("\n", "\r\n", "\r")
		for _, line := range lines {
			for _, p := range line {
				conf.WriteString(pick(" ", "\t", "\u00a0", " \\"+end, " \\ # more"+end+"\t"))
				conf.WriteString(pick(p[0], strings.ToLower(p[0]), strings.ToUpper(p[0])) + pick("=", " = ") + pick(p[1], `"`+p[1]+`"`))
			}
			conf.WriteString(pick("", "  ", " # it's \"CPUs=1\"", end+"#NodeName=old") + end)
		}
		imported, err := importText(conf.String())
		if err != nil {
			t.Fatalf("%q: %v", &conf, err)
		}
		if got, _ := Parse(imported.Text); !reflect.DeepEqual(got, want) || imported.Omitted != nil {
			t.Fatalf("%q became\n%s\nwithout %v", &conf, imported.Text, imported.Omitted)
		}
	})
}

func FuzzImport(f *testing.F) {
	f.Add("ClusterName=c\nNodeName=DEFAULT Boards=2\nNodeName=n[1-2] CPUs=8 Gres=gpu:a:2 \\\n Features=\"a,b\"\nNodeSet=s Feature=a\nPartitionName=p Nodes=s MaxTime=1-0")
	f.Add("PriorityMaxAge=7-0\nLicenses=a:1\nAccountingStorageEnforce=qos\nProlog=/p\nPartitionName=p TRESBillingWeights=CPU=1,Mem=.5G QOS=q")
	f.Fuzz(func(t *testing.T, conf string) {
		if strings.Contains(strings.ToLower(strings.NewReplacer(`\`, "", "\n", "", "\r", "").Replace(conf)), "include") {
			t.Skip("it would read the machine's files")
		}
		_, err := importText(conf)
		if _, placed := errors.AsType[*Error](err); err != nil && (!placed || strings.Contains(err.Error(), "settings are TOML")) {
			t.Fatalf("the conversion itself is at fault: %v", err)
		}
	})
}

func BenchmarkImport(b *testing.B) {
	var conf strings.Builder
	for i := range 10_000 {
		fmt.Fprintf(&conf, "NodeName=n%d CPUs=64 RealMemory=256000 Features=amd,ib\n", i)
	}
	for b.Loop() {
		if _, err := importText(conf.String()); err != nil {
			b.Fatal(err)
		}
	}
}
