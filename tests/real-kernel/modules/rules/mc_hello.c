// SPDX-License-Identifier: MIT OR Apache-2.0
/* Imports only what the kernel exports to every module. */
#include <linux/delay.h>
#include <linux/slab.h>
#include "rules.h"

IMPORT(msleep);
IMPORT(kfree);
IMPORT(strsep);
