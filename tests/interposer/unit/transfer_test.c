#include "interposer/compute/transfer.c"

#include "unit.h"

/* The only driver function that the code calls. It tells memory by its address. */
enum {
  PAGEABLE = 1,
  PINNED,
  ON_DEVICE,
};

static CUresult get_memory_type(void *type, CUpointer_attribute attribute, CUdeviceptr address) {
  (void)attribute;
  *(unsigned *)type = address == PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  return address == PAGEABLE ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

_Atomic(const struct cuda_driver *) found_driver;

const struct cuda_driver *find_driver(void) {
  static const struct cuda_driver driver = {.cuPointerGetAttribute = get_memory_type};
  return &driver;
}

#define EXPECT_TRANSFER(transfer, wanted_resource, wanted_bytes)     \
  do {                                                               \
    EXPECT_TRUE(transfer_is_scheduled(transfer));                    \
    EXPECT_EQUAL(transfer_work(transfer).resource, wanted_resource); \
    EXPECT_EQUAL((transfer).bytes, wanted_bytes);                    \
  } while (0)

TEST(a_copy_uses_the_link_if_either_end_is_on_the_host) {
  EXPECT_TRANSFER(transfer_between(ON_DEVICE, PAGEABLE, MIB), RESOURCE_COPY_IN, MIB);
  EXPECT_TRANSFER(transfer_between(ON_DEVICE, PINNED, MIB), RESOURCE_COPY_IN, MIB);
  EXPECT_TRANSFER(transfer_between(PAGEABLE, ON_DEVICE, MIB), RESOURCE_COPY_OUT, MIB);
  EXPECT_TRANSFER(transfer_between(ON_DEVICE, ON_DEVICE, MIB), RESOURCE_COMPUTE, MIB);
  EXPECT_TRANSFER(transfer_in_device(1), RESOURCE_COMPUTE, 1);
  EXPECT_FALSE(transfer_is_scheduled(transfer_in(WORK_MIN_LINK_BYTES - 1)));
}

TEST(a_descriptor_gives_the_direction_and_the_whole_size) {
  CUDA_MEMCPY2D flat = {
      .srcMemoryType = CU_MEMORYTYPE_ARRAY,
      .dstMemoryType = CU_MEMORYTYPE_HOST,
      .WidthInBytes = KIB,
      .Height = KIB,
  };
  EXPECT_TRANSFER(transfer_of_2d(&flat), RESOURCE_COPY_OUT, MIB);

  CUDA_MEMCPY3D box = {
      .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
      .srcDevice = PINNED,
      .dstMemoryType = CU_MEMORYTYPE_DEVICE,
      .WidthInBytes = KIB,
      .Height = KIB,
      .Depth = 3,
  };
  EXPECT_TRANSFER(transfer_of_3d(&box), RESOURCE_COPY_IN, 3 * MIB);
}

TEST(a_batch_of_small_copies_goes_the_way_of_its_largest) {
  CUdeviceptr to[] = {ON_DEVICE, PINNED, ON_DEVICE};
  CUdeviceptr from[] = {PINNED, ON_DEVICE, PINNED};
  size_t sizes[] = {50 * KIB, 200 * KIB, 50 * KIB};
  EXPECT_TRANSFER(transfer_of_batch(to, from, sizes, 3), RESOURCE_COPY_OUT, 300 * KIB);

  CUDA_MEMCPY3D_BATCH_OP copy = {
      .src = {.type = CU_MEMCPY_OPERAND_TYPE_POINTER, .op.ptr.ptr = PAGEABLE},
      .dst = {.type = CU_MEMCPY_OPERAND_TYPE_ARRAY},
      .extent = {KIB, KIB, 1},
  };
  CUDA_MEMCPY3D_BATCH_OP copies[] = {copy, copy};
  EXPECT_TRANSFER(transfer_of_3d_batch(copies, 2), RESOURCE_COPY_IN, 2 * MIB);
}

TEST(a_malformed_copy_is_left_to_the_driver) {
  EXPECT_FALSE(transfer_is_scheduled(transfer_of_2d(NULL)));
  EXPECT_FALSE(transfer_is_scheduled(transfer_of_3d(NULL)));
  EXPECT_FALSE(transfer_is_scheduled(transfer_of_3d_peer(NULL)));
  EXPECT_FALSE(transfer_is_scheduled(transfer_of_batch(NULL, NULL, NULL, 5)));
  EXPECT_FALSE(transfer_is_scheduled(transfer_of_3d_batch(NULL, 5)));
}
