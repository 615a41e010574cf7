// SPDX-License-Identifier: MIT OR Apache-2.0
/* A stand-in for the kernel's own modules in the miniature roots of tests/recorded. */
#include "rules.h"

MODULE_INFO(intree, "Y");
