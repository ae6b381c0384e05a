// Succeeds if the PMIx server lets it in.
#include <pmix.h>

int main(void) {
  pmix_proc_t self;
  return PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS || PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
