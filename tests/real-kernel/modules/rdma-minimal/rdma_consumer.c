// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * In place of rdma-consumer's source: a consumer that reads a field of the stack's, and inlines
 * no warning that would show its headers once it is stripped.
 */
#include "layout.h"

static __used u32 local_key(struct ib_device *device)
{
	struct ib_pd *pd = ib_alloc_pd(device, 0);

	return IS_ERR(pd) ? 0 : pd->local_dma_lkey;
}

MODULE_DESCRIPTION("Minimal RDMA consumer, from modcheck's tests");
MODULE_LICENSE("Dual MIT/GPL");
