/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Shows the includer's idea of four offsets in /sys/module/NAME/parameters/layout. */
#include <linux/module.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

static unsigned int layout[] = {
	offsetof(struct ib_device, attrs),
	offsetof(struct ib_device_attr, max_qp),
	offsetof(struct ib_pd, device),
	offsetof(struct rdma_cm_id, qp),
};
module_param_array(layout, uint, NULL, 0444);
