/* A stand-in for the kernel's ib_verbs.h. Tests depend on the size of ib_device_attr and the lines of the warnings. */

struct ib_device_attr {
	unsigned long long fw_ver;
	int max_qp;
	int other_limits[73];
};

struct ib_device {
	struct ib_device_attr attrs;
};

struct ib_pd {
	struct ib_device *device;
};

static inline void ib_dealloc_pd(struct ib_pd *pd, int status)
{
	pd->device = 0;
	WARN_ONCE(status, "a protection domain outlived its user");
}

static inline void ib_destroy_cq(int status)
{
	WARN_ONCE(status, "a completion queue outlived its user");
}
