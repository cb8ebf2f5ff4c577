/* Prints what gorun assumes of PMIx's binary interface. It is built once with our header and once with OpenPMIx's,
 * either of which comes from -include. */
#include <stddef.h>
#include <stdio.h>

#define SHOW(expression) printf("%s = %ld\n", #expression, (long)(expression))

static void show_constants(void) {
  SHOW(PMIX_MAX_NSLEN);
  SHOW(PMIX_MAX_KEYLEN);
  SHOW(PMIX_SUCCESS);
  SHOW(PMIX_ERROR);
  SHOW(PMIX_ERR_NOT_FOUND);
  SHOW(PMIX_ERR_NOT_SUPPORTED);
  SHOW(PMIX_OPERATION_SUCCEEDED);
  SHOW(PMIX_BOOL);
  SHOW(PMIX_STRING);
  SHOW(PMIX_SIZE);
  SHOW(PMIX_INT);
  SHOW(PMIX_UINT16);
  SHOW(PMIX_UINT32);
  SHOW(PMIX_PROC);
  SHOW(PMIX_INFO);
  SHOW(PMIX_BYTE_OBJECT);
  SHOW(PMIX_PERSIST);
  SHOW(PMIX_DATA_ARRAY);
  SHOW(PMIX_PROC_RANK);
  SHOW(PMIX_PERSIST_FIRST_READ);
  SHOW(PMIX_GROUP_CONSTRUCT);
  SHOW(PMIX_RANK_VALID);
}

static void show_layouts(void) {
  SHOW(sizeof(pmix_proc_t));
  SHOW(offsetof(pmix_proc_t, rank));
  SHOW(sizeof(pmix_byte_object_t));
  SHOW(offsetof(pmix_byte_object_t, size));
  SHOW(sizeof(pmix_data_array_t));
  SHOW(offsetof(pmix_data_array_t, size));
  SHOW(offsetof(pmix_data_array_t, array));
  SHOW(sizeof(pmix_value_t));
  SHOW(offsetof(pmix_value_t, data));
  SHOW(sizeof(pmix_info_t));
  SHOW(offsetof(pmix_info_t, flags));
  SHOW(offsetof(pmix_info_t, value));
  SHOW(sizeof(pmix_pdata_t));
  SHOW(offsetof(pmix_pdata_t, key));
  SHOW(offsetof(pmix_pdata_t, value));
}

static void show_upcalls(void) {
  SHOW(offsetof(pmix_server_module_t, client_connected));
  SHOW(offsetof(pmix_server_module_t, client_finalized));
  SHOW(offsetof(pmix_server_module_t, abort));
  SHOW(offsetof(pmix_server_module_t, fence_nb));
  SHOW(offsetof(pmix_server_module_t, direct_modex));
  SHOW(offsetof(pmix_server_module_t, publish));
  SHOW(offsetof(pmix_server_module_t, lookup));
  SHOW(offsetof(pmix_server_module_t, unpublish));
  SHOW(offsetof(pmix_server_module_t, spawn));
  SHOW(offsetof(pmix_server_module_t, connect));
  SHOW(offsetof(pmix_server_module_t, disconnect));
  SHOW(offsetof(pmix_server_module_t, log));
  SHOW(offsetof(pmix_server_module_t, job_control));
  SHOW(offsetof(pmix_server_module_t, group));
}

int main(void) {
  show_constants();
  show_layouts();
  show_upcalls();
  return 0;
}
