package system_test

import (
	"fmt"
	"strings"
)

// The separators that Open OnDemand asks for.
const (
	unitSeparator   = "\x1f"
	recordSeparator = "\x1e"
)

const isoTime = `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`

func (c tool) batchspawner() {
	c.script("--output=spawner.log; --job-name=spawner-jupyterhub; --chdir="+c.work+"; --export=PATH,HOME,JUPYTERHUB_API_TOKEN; --get-user-env=L",
		`srun sh -c 'echo $JUPYTERHUB_API_TOKEN ${HUB_SECRET-unset} >seen; `+gated+`'`)
	id := c.submit("JUPYTERHUB_API_TOKEN=t0ken HUB_SECRET=1 sbatch --parsable <job.sh")
	c.awaitFile("started")
	c.expect("cat seen", "t0ken unset")
	query := "squeue -h -j " + id + " -o '%T %B'"
	c.expect(query, "RUNNING n[12]")
	c.expect("QUAD_HOME=$PWD/absent "+query, `(?s).*slurm_load_jobs error: Unable to contact slurm controller.*\[exit status 1\]`)
	c.expect("scancel "+id, "")
	c.awaitState(id, "CANCELLED")
}

// column is a field to ask for, and a pattern for its value.
type column struct{ name, value string }

// columnList returns the names and the patterns of columns, each joined by its own separator.
func columnList(columns []column, betweenNames, betweenValues string) (names, values string) {
	var allNames, allValues []string
	for _, c := range columns {
		allNames, allValues = append(allNames, c.name), append(allValues, "(?:"+c.value+")")
	}
	return strings.Join(allNames, betweenNames), strings.Join(allValues, betweenValues)
}

func (c tool) onDemandJobs() {
	const none, word, unset = `\(null\)`, `[^\s\x1f]+`, `\*`
	id := c.submit("echo '#!/bin/sh\n" + gated + "' | sbatch -D $PWD -J sys/dashboard/sys/bc_desktop -o $PWD/output.log " +
		"-p gpu -t 01:00:00 -H --gres=gpu:1 --mem=2G --export NONE --parsable -M campus")
	for _, verb := range []string{"hold", "release"} {
		c.expect("scontrol "+verb+" "+id+" -M campus", "")
	}
	c.awaitFile("started")

	columns := []column{
		{"Account", word}, {"JobID", id}, {"BatchHost", "g1"}, {"MinCpus", "1"}, {"NumCPUs", "1"},
		{"MinTmpDisk", "0"}, {"NumNodes", "1"}, {"EndTime", isoTime}, {"Dependency", none}, {"Feature", none},
		{"ArrayJobID", id}, {"GroupName", word}, {"GroupID", `\d+`}, {"OverSubscribe", "OK"}, {"Sockets", unset},
		{"JobArrayID", id}, {"Cores", unset}, {"Name", "sys/dashboard/sys/bc_desktop"}, {"Threads", unset}, {"Comment", none},
		{"ArrayTaskID", "N/A"}, {"TimeLimit", "1:00:00"}, {"TimeLeft", `[\d:]+`}, {"MinMemory", "2048M"}, {"TimeUsed", `[\d:]+`},
		{"ReqNodes", ""}, {"NodeList", "g1"}, {"Command", none}, {"Contiguous", "0"}, {"QOS", word},
		{"Partition", "gpu"}, {"PriorityLong", `\d+`}, {"Reason", "None"}, {"StartTime", isoTime}, {"StateCompact", "R"},
		{"State", "RUNNING"}, {"UserName", c.user}, {"UserID", `\d+`}, {"Reservation", none}, {"SubmitTime", isoTime},
		{"WCKey", word}, {"Licenses", none}, {"ExcNodes", ""}, {"CoreSpec", "N/A"}, {"Nice", "0"},
		{"SchedNodes", none}, {"SCT", `\*:\*:\*`}, {"WorkDir", "/.+"},
		{"tres-alloc", `cpu=1,mem=2048M,node=1,.*gres/gpu=1.*`}, {"tres-per-node", "gres/gpu:1"},
	}
	fields, row := columnList(columns, ":"+unitSeparator+",", unitSeparator)
	squeue := "squeue --all --states=all --noconvert -O " + fields + ":" + unitSeparator + ","
	header := fmt.Sprintf(`(?:%s\x1f){%d}\n`, word, len(columns))
	c.expect(squeue+" -j "+id, header+row+unitSeparator)
	c.expect(squeue+" -u $USER -M campus", "CLUSTER: campus\n"+header+`(?:.*\n)*`+row+`\x1f(?:\n.*)*`)
	c.expect(squeue+" -j 999999", `(?s).*Invalid job id specified.*\[exit status 1\]`)

	c.expect("sinfo '-aho %F/%C' -M campus", `(?:CLUSTER: campus\n)? 1/2/0/3/1/11/0/12`)
	c.expect("sinfo -ahNO nodehost:100,gres:512,gresused:512,statelong",
		`\S+ +gpu:a100:2\S* +gpu:a100:1\S* +mixed *(?:\n\S+ +\(null\) +\S+ +idle *){2}`)

	c.expect("scancel "+id+" -M campus", "")
	c.awaitState(id, "CANCELLED")
	fields, row = columnList([]column{
		{"User", c.user}, {"Group", word}, {"JobId", id}, {"JobName", "sys/dashboard/sys/bc_desktop"}, {"Elapsed", `00:\d\d:\d\d`},
		{"ReqMem", `2(?:\.00)?G`}, {"AllocCPUS", "1"}, {"ReqCPUS", "1"}, {"Timelimit", "01:00:00"}, {"State", `CANCELLED by \d+`},
		{"TotalCPU", `[\d:.]+`}, {"MaxRSS", ""}, {"Partition", "gpu"}, {"Submit", isoTime}, {"Start", isoTime}, {"End", isoTime},
		{"ReqTRES", `.*cpu=1,gres/gpu=1,mem=2(?:\.00)?G,node=1`},
	}, ",", unitSeparator)
	c.expect("sacct -P --delimiter "+unitSeparator+" -n --units G --allocations -o "+fields+" --state CA -S today -E now -M campus -j "+id, row)
}

func (c tool) onDemandCluster() {
	const tokens = `(?: \w+=\S+)+`
	c.expect("scontrol show part -o -M campus", "PartitionName=general"+tokens+"\nPartitionName=gpu"+tokens)
	c.expect("sinfo -ho "+recordSeparator+"%c"+unitSeparator+"%n"+unitSeparator+"%f | sort",
		`\x1e4\x1fg1\x1f\(null\)\n\x1e4\x1fn1\x1famd,ib\n\x1e4\x1fn2\x1famd,ib`)
}

func (c tool) reportseff() {
	id := c.submit("sbatch --mem=1G -t 10 --wrap 'srun true'")
	c.awaitState(id, "COMPLETED")
	const fields = "AdminComment,AllocCPUS,Elapsed,JobID,JobIDRaw,JobName,MaxRSS,NNodes,NTasks,Partition,REQMEM,State,Timelimit,TotalCPU"
	c.expect("sacct --helpformat | grep -oiwE '"+strings.ReplaceAll(fields, ",", "|")+"' | wc -l", "14")

	const used, size = `[\d:.]+`, `[\d.]*[KMG]?`
	row := func(values ...string) string { return strings.Join(append(values, ""), `\^\|\^`) }
	step := func(suffix, name string) string {
		return row("", "1", used, id+suffix, id+suffix, name, size, "1", "1", "", "", "COMPLETED", "", used)
	}
	rows := row("", "1", used, id, id, "wrap", "", "1", "", "general", "1G", "COMPLETED", "00:10:00", used) +
		"\n" + step(".batch", "batch") + "\n" + step(".0", "true")
	const sacct = "sacct --parsable -n '--delimiter=^|^' --format=" + fields
	c.expect(sacct+" --jobs="+id, rows)
	c.expect(sacct+" --user=$USER --starttime=$(date -d '7 days ago' +%m%d%y)", `(?:.*\n)*`+rows)
	c.expect("scontrol show partition | grep -oE '(PartitionName|MaxTime)=[^ ]+'",
		"PartitionName=general\nMaxTime=12:00:00\nPartitionName=gpu\nMaxTime=UNLIMITED")
}

func (c tool) coldFront() {
	const sacctmgr = "sacctmgr -Q -i "
	change := func(words string) { c.Helper(); c.expect(sacctmgr+words+" >/dev/null", "") }
	const associations = sacctmgr + "list associations User=daemon Cluster=campus Account=optics Format=Cluster,Account,User,QOS -P"

	change("create qos name=urgent")
	for _, account := range []string{"optics", "lasers"} {
		change("create account name=" + account + " cluster=campus")
		change("create user name=daemon cluster=campus account=" + account)
	}
	c.expect(sacctmgr+"create account name=optics cluster=campus 2>/dev/null", `(?s).*Nothing new added.*`)
	change("modify user where name=daemon cluster=campus account=optics set QOS+=urgent")
	c.expect(associations, `Cluster\|Account\|User\|QOS\ncampus\|optics\|daemon\|normal,urgent`)
	change("modify user where name=daemon cluster=campus account=optics set QOS-=urgent")
	c.expect(associations, `Cluster\|Account\|User\|QOS\ncampus\|optics\|daemon\|normal`)

	change("modify user User=daemon where Cluster=campus set DefaultAccount=lasers")
	c.expect(sacctmgr+"show user User=daemon Cluster=campus Format=DefaultAccount -Pn", "lasers")
	change("modify account optics where Cluster=campus set GrpSubmitJobs=0")
	change("dump campus file=dump 2>&1")
	for _, line := range []string{
		`Cluster - 'campus'.*`, `Parent - 'root'`, `Account - 'optics':.*GrpSubmitJobs=0.*`,
		`Parent - 'optics'\nUser - 'daemon':.*DefaultAccount='lasers'.*`,
	} {
		c.wantMatch(c.read("dump"), "(?m)^"+line+"$")
	}

	for _, words := range []string{"delete user where name=daemon cluster=campus account=optics", "delete account where name=optics cluster=campus"} {
		change(words)
		c.expect(sacctmgr+words+" 2>/dev/null", `(?s).*Nothing deleted.*`)
	}
}

// accountLookups are how Snakemake's plugin and Open OnDemand learn a user's accounts.
func (c tool) accountLookups() {
	c.quad("sacctmgr", "-i", "add", "account", "genomics")
	c.quad("sacctmgr", "-i", "add", "user", c.user, "account=genomics")
	const root = `(?:root\n)?` // root has an account of its own
	c.expect("sacctmgr -n -s list user $USER format=account%256 | tr -d ' ' | sort -r", root+"genomics")
	c.expect("sshare -U --format Account%256 --noheader | tr -d ' ' | sort -r", root+"genomics")
	c.expect("sacctmgr -nP show users withassoc format=account,qos where user=$USER cluster=campus | sort -r",
		`(?:root\|normal\n)?genomics\|normal`)
}
