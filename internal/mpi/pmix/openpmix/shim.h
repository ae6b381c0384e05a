// What Go cannot do for itself: call through a function pointer, and give the library one.

#include <stdlib.h>
#include <pmix.h>
#include <pmix_server.h>

pmix_status_t quad_init(pmix_data_array_t *info);
pmix_status_t quad_register_namespace(const char *name, int local, pmix_data_array_t *info);
pmix_status_t quad_register_client(const char *name, pmix_rank_t rank);
void quad_deregister_namespace(const char *name);
pmix_status_t quad_setup_fork(char ***env);
void quad_complete(pmix_op_cbfunc_t done, void *state, pmix_status_t status);
void quad_complete_fence(pmix_modex_cbfunc_t done, void *state, pmix_status_t status, char *data, size_t size);
