#include "work.h"

#include <stdlib.h>
#include <string.h>

CUresult work_list_append(struct work_list *list, const struct work *work) {
  size_t args_size = work->kernel->args_size;
  struct work_item *item = malloc(sizeof *item + args_size);
  if (!item) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }

  *item = (struct work_item){
      .kernel = *work->kernel,
      .threads = work->threads,
      .engine = work->engine,
      .link_bytes = work->link_bytes,
      .node_type = CU_GRAPH_NODE_TYPE_KERNEL,
  };
  if (args_size) {
    memcpy(item->args, work->args, args_size);
  }

  if (list->last) {
    list->last->next = item;
  } else {
    list->first = item;
  }
  list->last = item;
  return CUDA_SUCCESS;
}

struct work_item *work_list_pop(struct work_list *list) {
  struct work_item *item = list->first;
  if (!item) {
    return NULL;
  }

  list->first = item->next;
  if (!list->first) {
    list->last = NULL;
  }
  return item;
}
