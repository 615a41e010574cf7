// SPDX-License-Identifier: MIT OR Apache-2.0
/* Imports from one of the kernel's own modules. */
#include <linux/crc-itu-t.h>
#include "rules.h"

IMPORT(crc_itu_t);
