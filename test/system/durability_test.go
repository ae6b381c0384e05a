package system_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"quad/internal/api"
	"quad/internal/client"
	"quad/internal/job"
	"quad/internal/refusal"
)

func TestKillingDaemonsLosesNoJobAndRepeatsNone(t *testing.T) {
	const kills, submitters = 100, 3
	c := start(t, twoNodes)
	lasting := c.sbatch("--wrap", gated+"; echo survived >lasting")

	// Each job writes its token. A token counts once its submission was acknowledged.
	var acknowledged [submitters][]string
	var stop atomic.Bool
	var group sync.WaitGroup
	for i := range submitters {
		conn := c.client()
		group.Go(func() {
			for n := 0; !stop.Load(); n++ {
				token := fmt.Sprintf("%d-%d", i, n)
				request, tasks := c.submission("echo "+token+"/$SLURM_ARRAY_TASK_ID >>ran"+strings.Repeat("; sleep 0.05", n%4/3)), []string{""}
				if n%5 == 0 {
					request.Tasks, tasks = &job.Indexes{Ranges: []*job.Range{{First: 1, Last: 3, Step: 1}}}, []string{"1", "2", "3"}
				}
				if _, err := conn.Submit(request); err != nil {
					t.Errorf("submit %s: %v", token, err)
					return
				}
				for _, task := range tasks {
					acknowledged[i] = append(acknowledged[i], token+"/"+task)
				}
				time.Sleep(15 * time.Millisecond) // paces the stream
			}
		})
	}
	func() {
		defer group.Wait()
		defer stop.Store(true)
		random := rand.New(rand.NewPCG(1, 2))
		for range kills {
			time.Sleep(time.Duration(random.IntN(40_000)) * time.Microsecond) // so that kills land anywhere
			for _, node := range [][]string{{""}, {""}, {"n1"}, {"n2"}, {"n1", ""}, {"", "n1", "n2"}}[random.IntN(6)] {
				c.kill(node)
			}
			c.quad("up")
		}
	}()

	c.touch("go")
	c.eventually("the queue to empty", func() bool { return c.quad("squeue", "-h") == "" })
	want, ran := slices.Concat(acknowledged[:]...), strings.Fields(c.read("ran"))
	t.Logf("%d jobs and tasks were acknowledged", len(want))
	runs := map[string]int{}
	for _, token := range ran {
		runs[token]++
	}
	for _, token := range want {
		if runs[token] != 1 {
			t.Errorf("job %s ran %d times", token, runs[token])
		}
	}
	states := strings.Fields(c.quad("sacct", "-nPXD", "-S", "now-1hour", "-o", "state"))
	if len(ran) != len(want) || len(states) != len(want)+1 || len(slices.Compact(states)) != 1 || states[0] != "COMPLETED" {
		t.Errorf("%d were acknowledged, %d ran, and accounting has the states %v", len(want), len(ran), slices.Compact(states))
	}
	c.want(c.read("lasting"), "survived\n")
	c.want(c.quad("sacct", "-nPX", "-j", lasting, "-o", "state"), "COMPLETED")
}

func TestJobThatEndsWhileAllDaemonsAreDeadKeepsItsResult(t *testing.T) {
	c := start(t, twoNodes)
	id := c.sbatch("-w", "n1", "--wrap", gated+"; touch ended; exit 7")
	c.eventually("the job to start", func() bool { return c.exists("started") })
	c.kill("")
	c.kill("n1")
	c.touch("go")
	c.eventually("the job to end", func() bool { return c.exists("ended") })

	waiting := c.command("wait", id) // begun during the outage
	c.must(waiting.Start())
	c.quad("up")
	if _ = waiting.Wait(); waiting.ProcessState.ExitCode() != 7 {
		t.Errorf("quad wait ended with %v, want status 7", waiting.ProcessState)
	}
}

func TestRequestSentAgainAfterARestartIsNotCarriedOutTwice(t *testing.T) {
	c := start(t, twoNodes)
	request := c.submission("true")
	request.Hold = true
	first, err := c.client().Submit(request)
	c.must(err)
	c.kill("")
	c.quad("up")
	again, err := client.Call(c.client(), api.Submit, request)
	c.must(err)
	c.want(fmt.Sprint(again.Id), fmt.Sprint(first.Id))
	c.want(c.quad("squeue", "-h", "-o", "%i"), fmt.Sprint(first.Id))
}

func TestFullDiskRefusesWorkAndRecovers(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16m"); err != nil {
		t.Skipf("a small disk needs root: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	c := startIn(t, dir, twoNodes)
	running := c.sbatch("--wrap", gated+"; touch ended")
	c.eventually("the job to start", func() bool { return c.exists("started") })

	filler := filepath.Join(dir, "filler")
	if os.WriteFile(filler, make([]byte, 16<<20), 0o600) == nil {
		t.Fatal("the disk did not fill")
	}
	accepted := []string{running}
	for conn := c.client(); ; {
		request := c.submission("# " + strings.Repeat(fmt.Sprint(len(accepted)), 100_000))
		request.Hold = true
		reply, err := conn.Submit(request)
		if refusal.Is(err, refusal.Code_StoreFailed) {
			break
		}
		c.must(err)
		accepted = append(accepted, fmt.Sprint(reply.Id))
	}
	if _, err := c.try("sbatch", "--wrap", "true"); err == nil || !strings.Contains(err.Error(), "free space in "+dir) {
		t.Errorf("sbatch on a full disk: %v", err)
	}
	c.want(c.quad("squeue", "-h", "-S", "i", "-o", "%i"), strings.Join(accepted, "\n"))
	c.touch("go")
	c.eventually("the job to end", func() bool { return c.exists("ended") })

	c.must(os.Remove(filler))
	c.quad("wait", running)
	c.quad("sbatch", "--wait", "--wrap", "true")
	c.want(c.quad("sacct", "-nPXD", "-j", running, "-o", "state"), "COMPLETED")
}
