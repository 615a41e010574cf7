// SPDX-License-Identifier: MIT OR Apache-2.0
/* Two steps away from mc_provider, with a GPL-only import from the kernel. */
#include <linux/ktime.h>
#include "rules.h"

IMPORT(mc_onward);
IMPORT(ktime_get);
