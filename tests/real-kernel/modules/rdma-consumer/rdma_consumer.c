// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * An RDMA consumer with the imports and inlined helpers of a storage transport. It touches a
 * device only when one appears, and the test machine has none, so that a build with the wrong
 * structure layouts can report them without crashing.
 */
#include "layout.h"

static int on_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct rdma_conn_param param = { .retry_count = 7 };

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		return rdma_accept(id, &param);
	return rdma_disconnect(id);
}

static int send_once(struct ib_pd *pd, struct ib_cq *cq)
{
	struct ib_qp_init_attr attr = { .send_cq = cq, .recv_cq = cq, .qp_type = IB_QPT_RC };
	struct ib_send_wr request = { .opcode = IB_WR_SEND };
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(&init_net, on_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	attr.cap.max_send_wr = pd->device->attrs.max_qp_wr;
	err = rdma_create_qp(id, pd, &attr);
	if (!err) {
		err = ib_req_notify_cq(cq, IB_CQ_NEXT_COMP) ?: ib_post_send(id->qp, &request, NULL);
		rdma_destroy_qp(id);
	}
	rdma_destroy_id(id);
	return err;
}

static int add_device(struct ib_device *device)
{
	struct ib_cq_init_attr attr = { .cqe = device->attrs.max_cqe };
	struct ib_pd *pd = ib_alloc_pd(device, 0);
	struct ib_cq *cq;
	int err;

	if (IS_ERR(pd))
		return PTR_ERR(pd);
	cq = ib_create_cq(device, NULL, NULL, NULL, &attr);
	err = PTR_ERR_OR_ZERO(cq);
	if (!err) {
		err = send_once(pd, cq);
		ib_destroy_cq(cq);
	}
	ib_dealloc_pd(pd);
	return err;
}

static struct ib_client client = { .name = "rdma_consumer", .add = add_device };

static int __init consumer_init(void)
{
	/* Its CRC involves no changed structure, so not every import from the stack disagrees. */
	pr_debug("waiting for %s\n", rdma_event_msg(RDMA_CM_EVENT_CONNECT_REQUEST));
	/* Registering hands the stack no changed structure. */
	return ib_register_client(&client);
}

static void __exit consumer_exit(void)
{
	ib_unregister_client(&client);
}

module_init(consumer_init);
module_exit(consumer_exit);
MODULE_DESCRIPTION("RDMA consumer, from modcheck's tests");
MODULE_LICENSE("Dual MIT/GPL");
MODULE_VERSION("1.0");
