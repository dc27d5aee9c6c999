/* Tells the user of `record` which of the recorded runtimes could not be served, and why. */
#pragma once

#include "profile/held_files.h"

/* Of the files that have had a frame. Returns whether there is any. */
bool refusals_log(const struct held_files *held);
