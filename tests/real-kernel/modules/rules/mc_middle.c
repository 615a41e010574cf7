// SPDX-License-Identifier: MIT OR Apache-2.0
/* Needs nothing GPL-only, so it can inherit mc_provider's taint and pass it on. */
#include "rules.h"

IMPORT(mc_plain);

int mc_onward;
EXPORT_SYMBOL(mc_onward);
