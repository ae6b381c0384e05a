//go:build pmix

package openpmix

// #include "shim.h"
import "C"

import (
	"bytes"
	"unsafe"

	"quad/internal/mpi/pmix"
	"quad/internal/mpi/pmix/helper"
)

// handler is called on the library's threads. It is set before they start.
var handler helper.Handler

func namespaceOf(proc *C.pmix_proc_t) string { return C.GoString(&proc.nspace[0]) }

func statusOf(succeeded bool) C.pmix_status_t {
	if succeeded {
		return C.PMIX_SUCCESS
	}
	return C.PMIX_ERR_UNREACH
}

func relay(proc *C.pmix_proc_t, request *pmix.Request, done C.pmix_op_cbfunc_t, state unsafe.Pointer) {
	request.Rank = uint32(proc.rank)
	handler.Relay(namespaceOf(proc), request, func(_ []byte, succeeded bool) { C.quad_complete(done, state, statusOf(succeeded)) })
}

//export quadAdmit
func quadAdmit(connection C.int) C.bool { return C.bool(handler.Admit(int(connection))) }

//export quadJoined
func quadJoined(proc *C.pmix_proc_t, done C.pmix_op_cbfunc_t, state unsafe.Pointer) {
	relay(proc, &pmix.Request{Kind: pmix.Request_Join}, done, state)
}

//export quadFinished
func quadFinished(proc *C.pmix_proc_t, done C.pmix_op_cbfunc_t, state unsafe.Pointer) {
	relay(proc, &pmix.Request{Kind: pmix.Request_Finish}, done, state)
}

//export quadAborted
func quadAborted(proc *C.pmix_proc_t, status C.int, message *C.char, done C.pmix_op_cbfunc_t, state unsafe.Pointer) {
	relay(proc, &pmix.Request{Kind: pmix.Request_Abort, Status: int32(status), Data: []byte(C.GoString(message))}, done, state)
}

//export quadFence
func quadFence(procs *C.pmix_proc_t, count C.size_t, data *C.char, size C.size_t, done C.pmix_modex_cbfunc_t, state unsafe.Pointer) C.pmix_status_t {
	namespace, everyone := namespaceOf(procs), false
	var ranks []uint32
	for _, proc := range unsafe.Slice(procs, count) {
		if namespaceOf(&proc) != namespace {
			return C.PMIX_ERR_NOT_SUPPORTED
		}
		everyone, ranks = everyone || proc.rank == C.PMIX_RANK_WILDCARD, append(ranks, uint32(proc.rank))
	}
	if everyone {
		ranks = nil
	}
	share := bytes.Clone(unsafe.Slice((*byte)(unsafe.Pointer(data)), size))
	served := handler.Fence(namespace, ranks, share, func(all []byte, succeeded bool) {
		C.quad_complete_fence(done, state, statusOf(succeeded), (*C.char)(C.CBytes(all)), C.size_t(len(all)))
	})
	if !served {
		return C.PMIX_ERR_NOT_SUPPORTED
	}
	return C.PMIX_SUCCESS
}
