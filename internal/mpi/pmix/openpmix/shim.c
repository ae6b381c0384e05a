//go:build pmix

#define _DEFAULT_SOURCE
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "_cgo_export.h"

// The library accepts its clients itself, and offers no say in whom. This takes the place of the C
// library's accept, which nothing else in the program calls.
int accept(int listener, struct sockaddr *restrict address, socklen_t *restrict length) {
  int connection = syscall(SYS_accept4, listener, address, length, SOCK_CLOEXEC);
  if (connection < 0 || quadAdmit(connection)) return connection;
  close(connection);
  errno = ECONNABORTED; // the one error after which the library goes on listening
  return -1;
}

static pmix_status_t on_connected(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done, void *state) {
  quadJoined((pmix_proc_t *)proc, done, state);
  return PMIX_SUCCESS;
}

static pmix_status_t on_finalized(const pmix_proc_t *proc, void *object, pmix_op_cbfunc_t done, void *state) {
  quadFinished((pmix_proc_t *)proc, done, state);
  return PMIX_SUCCESS;
}

static pmix_status_t on_abort(const pmix_proc_t *proc, void *object, int status, const char message[],
                              pmix_proc_t targets[], size_t count, pmix_op_cbfunc_t done, void *state) {
  quadAborted((pmix_proc_t *)proc, status, (char *)message, done, state);
  return PMIX_SUCCESS;
}

static pmix_status_t on_fence(const pmix_proc_t procs[], size_t count, const pmix_info_t info[], size_t infos,
                              char *data, size_t size, pmix_modex_cbfunc_t done, void *state) {
  return quadFence((pmix_proc_t *)procs, count, data, size, done, state);
}

// Every key comes with a fence, so one that the library lacks does not exist.
static pmix_status_t on_fetch(const pmix_proc_t *proc, const pmix_info_t info[], size_t infos,
                              pmix_modex_cbfunc_t done, void *state) {
  return PMIX_ERR_NOT_FOUND;
}

// The library removes the files that a client asks it to, such as its shared memory, only for a
// host that has this function. It calls it for every other kind of control.
static pmix_status_t on_control(const pmix_proc_t *proc, const pmix_proc_t targets[], size_t count,
                                const pmix_info_t info[], size_t infos, pmix_info_cbfunc_t done, void *state) {
  return PMIX_ERR_NOT_SUPPORTED;
}

pmix_status_t quad_init(pmix_data_array_t *info) {
  static pmix_server_module_t module = {
      .client_connected = on_connected,
      .client_finalized = on_finalized,
      .abort = on_abort,
      .fence_nb = on_fence,
      .direct_modex = on_fetch,
      .job_control = on_control,
  };
  return PMIx_server_init(&module, info->array, info->size);
}

// registered ends a change to the library's tables, and frees the array that it was given, if any.
static void registered(pmix_status_t status, void *info) {
  if (status != PMIX_SUCCESS) fprintf(stderr, "quad-pmix: a registration failed: %s\n", PMIx_Error_string(status));
  if (info) PMIx_Data_array_destruct(info);
  free(info);
}

static pmix_proc_t proc_of(const char *name, pmix_rank_t rank) {
  pmix_proc_t proc = {.rank = rank};
  strncpy(proc.nspace, name, PMIX_MAX_NSLEN);
  return proc;
}

pmix_status_t quad_register_namespace(const char *name, int local, pmix_data_array_t *info) {
  pmix_proc_t all = proc_of(name, PMIX_RANK_WILDCARD);
  return PMIx_server_register_nspace(all.nspace, local, info->array, info->size, registered, info);
}

pmix_status_t quad_register_client(const char *name, pmix_rank_t rank) {
  pmix_proc_t proc = proc_of(name, rank);
  return PMIx_server_register_client(&proc, geteuid(), getegid(), NULL, registered, NULL);
}

void quad_deregister_namespace(const char *name) {
  pmix_proc_t all = proc_of(name, PMIX_RANK_WILDCARD);
  PMIx_server_deregister_nspace(all.nspace, registered, NULL);
}

pmix_status_t quad_setup_fork(char ***env) {
  pmix_proc_t anyone = proc_of("quad", 0);
  return PMIx_server_setup_fork(&anyone, env);
}

void quad_complete(pmix_op_cbfunc_t done, void *state, pmix_status_t status) {
  if (done) done(status, state);
}

void quad_complete_fence(pmix_modex_cbfunc_t done, void *state, pmix_status_t status, char *data, size_t size) {
  done(status, data, size, state, free, data);
}
