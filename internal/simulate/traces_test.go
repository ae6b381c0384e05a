package simulate

import (
	"cmp"
	"compress/gzip"
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"quad/internal/job"
	"quad/internal/node"
	"quad/internal/sched"
	"quad/internal/workload"
)

// trace is the path of a public log. They are not ours to ship; docs/performance.md says where they are from.
func trace(t *testing.T, name string) string {
	dir := os.Getenv("QUAD_TRACES")
	if dir == "" {
		t.Skip("set QUAD_TRACES to the folder of the public traces")
	}
	return filepath.Join(dir, name)
}

func TestPoliciesOnPublicLogs(t *testing.T) {
	totalWaits := map[string]int64{
		"KTH-SP2-1996-2.1-cln.swf.gz": 194_642_687, "CTC-SP2-1996-3.1-cln.swf.gz": 1_076_386_199, "HPC2N-2002-2.2-cln.swf.gz": 2_191_167_868,
	}
	product := 1.0
	for name, want := range totalWaits {
		w, err := workload.ReadFile(trace(t, name), workload.ReadSWF)
		if err != nil {
			t.Fatal(err)
		}
		pool := Pool(settings(t, ""), w.CPUs)
		_, easy := run(t, pool, sched.Easy, w)
		_, responsive := run(t, pool, sched.Responsive, w)
		gain, mean, longest := easy.MeanBoundedSlowdown/responsive.MeanBoundedSlowdown, responsive.MeanWait/easy.MeanWait, float64(responsive.MaxWait)/float64(easy.MaxWait)
		t.Logf("%s: slowdown %.2f against %.2f, %.2f times lower; mean wait %.2f; longest wait %.2f",
			name, responsive.MeanBoundedSlowdown, easy.MeanBoundedSlowdown, gain, mean, longest)
		if product *= gain; easy.TotalWait != want || mean >= 1 || longest > 1.5 {
			t.Errorf("%s: easy's total wait is %d, want %d; responsive must lower the mean wait, and keep the longest within 1.5 times", name, easy.TotalWait, want)
		}
	}
	if gain := math.Cbrt(product); gain < 2.25 {
		t.Errorf("responsive lowers slowdown %.3f times, want 2.25", gain)
	}
}

// readAmounts returns each row's CPUs, memory and GPUs, from the second, third and fourth columns.
func readAmounts(t *testing.T, path string) []*job.Totals {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	unpacked, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(unpacked).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var amounts []*job.Totals
	for _, row := range rows[1:] {
		milli, err1 := strconv.Atoi(row[1])
		memory, err2 := strconv.Atoi(row[2])
		gpus, err3 := strconv.Atoi(row[3])
		if err := cmp.Or(err1, err2, err3); err != nil {
			t.Fatal(err)
		}
		amounts = append(amounts, &job.Totals{Cpus: uint32(max((milli+999)/1000, 1)), Memory: uint64(max(memory, 1)), Gpus: uint32(gpus)})
	}
	return amounts
}

// Every task is offered in turn, with whole CPUs and GPUs, and none ends. They
// ask for more GPUs than there are, so any left free at the end are stranded.
func TestPackingStrandsFewerGPUsThanFirstFit(t *testing.T) {
	nodes, tasks := readAmounts(t, trace(t, "alibaba-gpu-2023-nodes.csv.gz")), readAmounts(t, trace(t, "alibaba-gpu-2023-tasks.csv.gz"))
	config := sched.Config{Partitions: []*node.Partition{{Name: "all", Default: true, DefaultMemoryPerCpu: 1}}}
	var packed uint32
	for i, n := range nodes {
		name := "n" + strconv.Itoa(i)
		hardware := &node.Hardware{Cpus: n.Cpus, Memory: n.Memory, Gpus: slices.Repeat([]*node.GPU{{}}, int(n.Gpus))}
		config.Nodes = append(config.Nodes, &node.Node{Name: name, Hardware: hardware, Responding: true})
		config.Partitions[0].Nodes = append(config.Partitions[0].Nodes, name)
		packed += n.Gpus
	}
	firstFit, scheduler := packed, sched.New(config)
	for i, task := range tasks {
		if at := slices.IndexFunc(nodes, func(n *job.Totals) bool { return n.Cpus >= task.Cpus && n.Memory >= task.Memory && n.Gpus >= task.Gpus }); at >= 0 {
			n := nodes[at]
			n.Cpus, n.Memory, n.Gpus, firstFit = n.Cpus-task.Cpus, n.Memory-task.Memory, n.Gpus-task.Gpus, firstFit-task.Gpus
		}
		shape := &job.Shape{CpusPerTask: task.Cpus, MemoryBasis: job.MemoryBasis_PER_NODE, Memory: task.Memory, GpusPerNode: task.Gpus}
		j := &job.Job{Id: job.ID(i + 1), Spec: &job.Spec{Shape: shape, User: "root"}}
		if _, err := scheduler.Admit(j.Spec); err != nil {
			t.Fatal(err)
		}
		scheduler.Enqueue(j)
		_, allocation, placed := scheduler.Next(1)
		if scheduler.Dequeue(j.Id); placed {
			scheduler.Occupy(&job.Job{Id: j.Id, Spec: j.Spec, State: job.State_RUNNING, StartedAt: 1, Allocation: allocation}, 1)
			packed -= task.Gpus
		}
	}
	t.Logf("stranded GPUs: %d by packing, %d by first fit", packed, firstFit)
	if packed >= firstFit {
		t.Error("packing is no better")
	}
}
