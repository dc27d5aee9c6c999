/*
 * What the programs need of the kernel's BPF. Each feature is tried, since a version says little:
 * RHEL 9 calls itself 5.14, and has the BPF of later releases.
 */
#pragma once

#include "base/log.h"

/* Names all that are missing. It needs the privileges to load a program. */
int bpf_features_check(struct reason *reason);
