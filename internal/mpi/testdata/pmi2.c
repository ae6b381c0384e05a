// Prints what a rank learns through the PMI-2 library.
#include <slurm/pmi2.h>
#include <stdio.h>

#define MUST(call) \
  if ((call) != PMI2_SUCCESS) return printf("failed: %s\n", #call), 1

int main(void) {
  int spawned, size, rank, app, found, length, place, places;
  char job[256], key[64], value[1024], map[1024], leader[1024], left[64], right[64];
  MUST(PMI2_Init(&spawned, &size, &rank, &app));
  MUST(PMI2_Job_GetId(job, sizeof job));
  MUST(PMI2_Info_GetJobAttr("PMI_process_mapping", map, sizeof map, &found));
  sprintf(key, "k%d", rank);
  sprintf(value, "v=%d", rank);
  MUST(PMI2_KVS_Put(key, value));
  if (rank % 2 == 0) MUST(PMI2_Info_PutNodeAttr("leader", key));
  MUST(PMI2_Info_GetNodeAttr("leader", leader, sizeof leader, &found, 1));
  MUST(PMI2_KVS_Fence());
  MUST(PMIX_Ring(key, &place, &places, left, right, sizeof left));
  sprintf(key, "k%d", (rank + 2) % size);
  MUST(PMI2_KVS_Get(job, PMI2_ID_NULL, key, value, sizeof value, &length));
  printf("%d of %d %s %s leader %s between %s %s\n", place, size, map, value, leader, left, right);
  return PMI2_Finalize();
}
