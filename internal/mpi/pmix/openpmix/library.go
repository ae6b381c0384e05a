//go:build pmix

// Package openpmix binds the server side of the OpenPMIx library, version 4.2 or later. The library
// keeps its state in globals, so a process can start it once.
package openpmix

// #cgo pkg-config: pmix
// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"quad/internal/mpi/pmix"
	"quad/internal/mpi/pmix/helper"
)

// Library is the started library. None of its methods waits for the library's own thread.
type Library struct{ env []string }

// Start starts the library for a node. It names the folder to clients, and writes nothing there.
func Start(node, dir string, to helper.Handler) (helper.Library, error) {
	handler = to
	// The other stores keep files for each step, and the other kinds of security need a daemon.
	if err := errors.Join(os.Setenv("PMIX_MCA_gds", "hash"), os.Setenv("PMIX_MCA_psec", "native")); err != nil {
		return nil, err
	}
	info := newList()
	info.text(C.PMIX_HOSTNAME, node)
	info.flag(C.PMIX_HOSTNAME_KEEP_FQDN)
	info.text(C.PMIX_SERVER_TMPDIR, dir)
	info.text(C.PMIX_SYSTEM_TMPDIR, dir)
	info.flag(C.PMIX_TCP_DISABLE_IPV6)
	array, err := info.array()
	if err != nil {
		return nil, err
	}
	if err := check("start", C.quad_init(array)); err != nil {
		return nil, err
	}
	var env **C.char
	if err := check("make a client's variables", C.quad_setup_fork(&env)); err != nil { //nolint:gocritic // in the code that cgo writes
		return nil, err
	}
	l := &Library{}
	for ; *env != nil; env = (**C.char)(unsafe.Add(unsafe.Pointer(env), unsafe.Sizeof(*env))) {
		if variable := C.GoString(*env); !strings.HasPrefix(variable, "PMIX_NAMESPACE=") && !strings.HasPrefix(variable, "PMIX_RANK=") {
			l.env = append(l.env, variable)
		}
	}
	return l, nil
}

// Env implements helper.Library.
func (l *Library) Env() []string { return l.env }

// Register implements helper.Library.
func (*Library) Register(namespace *pmix.Namespace) error {
	array, err := describe(namespace).array()
	if err != nil {
		return err
	}
	name := C.CString(namespace.Name)
	defer C.free(unsafe.Pointer(name))
	local := namespace.Nodes[namespace.Here].Ranks
	err = check("register a step", C.quad_register_namespace(name, C.int(len(local)), array))
	for i := 0; err == nil && i < len(local); i++ {
		err = check("register a task", C.quad_register_client(name, C.pmix_rank_t(local[i])))
	}
	return err
}

// Deregister implements helper.Library.
func (*Library) Deregister(namespace string) {
	name := C.CString(namespace)
	defer C.free(unsafe.Pointer(name))
	C.quad_deregister_namespace(name)
}

// describe lists what the PMIx standard requires a host to say of a job.
func describe(namespace *pmix.Namespace) *list {
	var size uint32
	var names, ranks []string
	for _, node := range namespace.Nodes {
		size += uint32(len(node.Ranks))
		names, ranks = append(names, node.Name), append(ranks, commas(node.Ranks))
	}
	here := namespace.Nodes[namespace.Here]
	// Open MPI empties this folder when it ends, so it is one of the step's own.
	dir := filepath.Join(namespace.Dir, namespace.Name+"."+here.Name)

	job := newList()
	job.text(C.PMIX_JOBID, namespace.Name)
	job.uint32(C.PMIX_UNIV_SIZE, size)
	job.uint32(C.PMIX_JOB_SIZE, size)
	job.uint32(C.PMIX_MAX_PROCS, size)
	job.uint32(C.PMIX_JOB_NUM_APPS, 1)
	job.uint32(C.PMIX_NUM_NODES, uint32(len(names)))
	job.pattern(C.PMIX_NODE_MAP, strings.Join(names, ","))
	job.pattern(C.PMIX_PROC_MAP, strings.Join(ranks, ";"))
	job.text(C.PMIX_LOCAL_PEERS, ranks[namespace.Here])
	job.uint32(C.PMIX_LOCAL_SIZE, uint32(len(here.Ranks)))
	job.uint32(C.PMIX_NODE_SIZE, uint32(len(here.Ranks)))
	job.rank(C.PMIX_LOCALLDR, slices.Min(here.Ranks))
	job.text(C.PMIX_TMPDIR, dir)
	job.text(C.PMIX_NSDIR, filepath.Join(dir, "job"))
	for id, node := range namespace.Nodes {
		for local, rank := range node.Ranks {
			task := newList()
			task.rank(C.PMIX_RANK, rank)
			task.rank(C.PMIX_GLOBAL_RANK, rank)
			task.rank(C.PMIX_APP_RANK, rank)
			task.uint32(C.PMIX_APPNUM, 0)
			task.uint16(C.PMIX_LOCAL_RANK, uint16(local))
			task.uint16(C.PMIX_NODE_RANK, uint16(local))
			task.uint32(C.PMIX_NODEID, uint32(id))
			task.text(C.PMIX_HOSTNAME, node.Name)
			job.nest(C.PMIX_PROC_INFO_ARRAY, task)
		}
	}
	return job
}

func commas(ranks []uint32) string {
	words := make([]string, len(ranks))
	for i, rank := range ranks {
		words[i] = strconv.Itoa(int(rank))
	}
	return strings.Join(words, ",")
}

func check(action string, status C.pmix_status_t) error {
	if status == C.PMIX_SUCCESS || status == C.PMIX_OPERATION_SUCCEEDED {
		return nil
	}
	return fmt.Errorf("the PMIx library cannot %s: %s", action, C.GoString(C.PMIx_Error_string(status)))
}
