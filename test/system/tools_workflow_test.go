package system_test

import "fmt"

func (c tool) submitit() {
	const (
		options = "--mem=1GB; --open-mode=append; --signal=USR2@90; --wckey=submitit; --time=60; "
		srun    = "srun --unbuffered --output %A_%a_%t_log.out --error %A_%a_%t_log.err "
		states  = "sacct -o JobID,State,NodeList --parsable2"
	)
	c.script(options+"--array=0-1%2; --nodes=2; --ntasks-per-node=1", srun+
		"printenv SLURM_{JOB_ID,NTASKS,JOB_NUM_NODES,JOB_NODELIST,NODEID,PROCID,LOCALID,ARRAY_JOB_ID,ARRAY_TASK_ID}")
	done := c.submit("sbatch job.sh")
	c.awaitState(done, "COMPLETED")
	c.expect("echo $(cat "+done+"_0_1_log.out)", `\d+ 2 2 n\[1-2\] 1 1 0 `+done+` 0`)

	c.script(options+"--array=0-3%2; --begin=now+1hour", "true")
	pending := c.submit("sbatch job.sh")
	c.expect(states+" -j "+done+" -j "+pending, fmt.Sprintf(
		`JobID\|State\|NodeList\n(?:%s_[01](?:\.batch|\.0)?\|COMPLETED\|n.*\n){6}%s_\[0-3%%2\]\|PENDING\|None assigned`, done, pending))
	c.expect("scancel "+pending+"_1", "")
	c.expect(states+" -j "+pending+"_1", `(?s).*\n`+pending+`_\[?1(?:%2)?\]?\|CANCELLED.*`)
	c.expect("scancel "+pending, "")

	// The batch shell has no traps, so either signal would end the job if it arrived there.
	c.script(options+"--array=0", srun+`bash -c '
		trap "touch terminated" TERM
		trap "scontrol requeue $SLURM_JOB_ID" USR2
		touch started; while :; do sleep 0.02; done'`)
	preempted := c.submit("sbatch job.sh")
	c.awaitFile("started")
	c.expect("scancel "+preempted+" --signal SIGTERM", "")
	c.awaitFile("terminated")
	c.expect("scancel "+preempted+" --signal USR2", "")
	c.awaitRequeue(preempted)
}

func (c tool) awaitRequeue(id string) {
	c.Helper()
	c.eventually("job "+id+" to be requeued", func() bool {
		return c.quad("squeue", "-h", "-t", "all", "-j", id, "-O", "RestartCnt") == "1"
	})
}

func (c tool) dask() {
	c.script("-J dask-worker; -p general; -n 1; --cpus-per-task=2; --mem=954M; -t 00:30:00; -o worker-%J.out; -e worker-%J.err",
		"echo $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE; echo log >&2; "+gated)
	id := c.submit("sbatch job.sh")
	c.awaitFile("started")
	c.expect("cat worker-"+id+".{out,err}", "2 954\nlog")
	c.expect("scancel "+id, "")
	c.awaitState(id, "CANCELLED")
}

func (c tool) parsl() {
	c.expect("sacct -X >/dev/null", "")
	c.script("--job-name=parsl.block-0; --output=block.out; --nodes=2; --ntasks-per-node=1; --exclusive; --mem=2g; --time=10",
		"echo 'echo $SLURM_CPUS_ON_NODE $SLURM_JOB_NUM_NODES $SLURM_JOB_NAME' >pool; srun --ntasks 2 -l bash pool; "+gated)
	a := c.submit("sbatch job.sh")
	c.awaitFile("started")
	c.expect("sort block.out", "0: 4 2 parsl.block-0\n1: 4 2 parsl.block-0")
	b := c.submit("sbatch job.sh")
	c.expect("sacct -X --noheader --format=jobid,state%20 --job "+a+","+b, a+` +RUNNING \n`+b+` +PENDING `)
	c.expect("squeue --noheader --format='%i %t' --job "+a+","+b, b+" PD\n"+a+" R")
	c.expect("scancel "+b+" "+a, "")
	c.awaitState(a+","+b, "CANCELLED")
}

func (c tool) snakemake() {
	c.expect("sinfo -o %P", `PARTITION\ngeneral\*\ngpu`)
	const sbatch = `sbatch -J snakejob -o $PWD/logs/%j.log --export=ALL -p general -t 5 --mem 500 --cpus-per-task=2 -D $PWD ` +
		`--wrap='srun -n1 --cpu-bind=q printenv SLURM_CPUS_PER_TASK'`
	id := c.submit("mkdir logs; " + sbatch)
	c.awaitState(id, "COMPLETED")
	c.expect("cat logs/"+id+".log", "2")
	c.expect("sacct -P -n --format=JobIdRaw,State -j "+id, fmt.Sprintf(`%[1]s\|COMPLETED\n%[1]s\.batch\|COMPLETED\n%[1]s\.0\|COMPLETED`, id))
	c.expect("scontrol show jobid -dd "+id, `(?s)JobId=`+id+` .* JobState=COMPLETED .*`)

	// Whatever account sacct names first must be good for -A.
	id = c.submit(`read -r account _ < <(sacct -nu $USER -o Account%20); ` + sbatch + ` --hold ${account:+-A $account}`)
	c.expect("scancel "+id, "")
}

func (c tool) snakemakePlugin() {
	const (
		run    = "0b5e7c1e-6a0c-4c0e-9d55-3f1f0c2a9e11"
		sbatch = "sbatch --parsable --job-name " + run + " --output %j.log --export=ALL --comment rule_map_wildcards_a -D $PWD "
		wrap   = " --wrap='srun -n1 --cpu-bind=q printenv SLURM_JOB_PARTITION'"
	)
	cpu := c.submit(sbatch + "--ntasks=1" + wrap)
	gpu := c.submit(sbatch + "-p gpu --gpus=1 --ntasks-per-gpu=1" + wrap)
	c.awaitState(cpu+","+gpu, "COMPLETED")
	c.expect("cat "+cpu+".log "+gpu+".log", "general\ngpu")
	a, b := c.submit(sbatch+"--hold"+wrap), c.submit(sbatch+"--hold"+wrap)
	c.expect("scancel "+a+" --clusters=all; scancel "+b, "")

	rows := fmt.Sprintf(`%s\|COMPLETED\n%s\|COMPLETED\n%s\|CANCELLED.*\n%s\|CANCELLED.*`, cpu, gpu, a, b)
	c.expect("sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State "+
		"--starttime $(date -d '2 days ago' +%FT%H:00) --endtime now --name "+run, rows)
	c.expect(`squeue --format=%i\|%T --states=all --noheader --name `+run+" | sort -n", rows)
	c.expect("scontrol show config | grep MinJobAge", "MinJobAge += 300 sec")
	c.expect(sbatch+"--mem=1T"+wrap+" 2>&1 >/dev/null", `(?s).*submission failed.*\[exit status 1\]`)
}

func (c tool) nextflow() {
	c.script("-J nf-ALIGN_(1); -o .command.log; --no-requeue; --signal B:USR2@30; -c 2; -t 01:00:00; --mem 100M; -p general", gated)
	running := c.submit("sbatch job.sh")
	c.awaitFile("started")
	pending := c.submit("sbatch --hold job.sh")
	failed := c.submit("sbatch --wrap false")
	c.awaitState(failed, "FAILED")
	wantCodes := func(codes ...any) {
		c.Helper()
		for _, filter := range []string{"-u $USER", "-p general -u $USER", "--only-job-state"} {
			c.expect("squeue --noheader -o '%i %t' -t all "+filter+" | sort -n",
				`(?:\d+\S* [A-Z]+\n)*`+fmt.Sprintf(running+" %s\n"+pending+" %s\n"+failed+" %s", codes...))
		}
	}
	wantCodes("R", "PD", "F")
	c.expect("scancel "+pending+" "+failed, "")
	c.touch("go")
	c.awaitState(running, "COMPLETED")
	wantCodes("CD", "CA", "F")
}

func (c tool) lightning() {
	const variables = "printenv SLURM_{NTASKS,JOB_NAME,NTASKS_PER_NODE,NODELIST,JOB_ID,PROCID,LOCALID,NODEID}"
	c.script("--nodes=2; --ntasks-per-node=2; --mem=1G", "srun -o rank%t.log "+variables)
	id := c.submit("sbatch job.sh")
	c.awaitState(id, "COMPLETED")
	c.expect("echo $(cat rank3.log)", `4 job.sh 2 n\[1-2\] `+id+` 3 1 1`)

	for options, self := range map[string]string{"--requeue": "$SLURM_JOB_ID", "--array=7": "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"} {
		c.script(options+"; --signal=SIGUSR1@90; --time=60",
			`srun bash -c 'trap "scontrol requeue `+self+`" USR1; touch started; while :; do sleep 0.02; done'`)
		id := c.submit("rm -f started; sbatch job.sh")
		c.awaitFile("started")
		c.expect("scancel --signal=USR1 "+id, "")
		c.awaitRequeue(id)
		c.expect("scancel "+id, "")
		c.awaitEmptyQueue()
	}
}
