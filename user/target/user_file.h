/*
 * Opens files on a target's behalf. The daemon can read any file, so a path that a target gives
 * must not show its user anything that they could not read themselves.
 */
#pragma once

#include "target/target.h"

/*
 * Opens a regular file for reading, by its absolute path in the target's root, and without waiting
 * for a lease. Returns the descriptor. -EACCES unless the target's user may read the file and
 * search each directory above it, and -ENOEXEC for anything else at that path, a symlink included.
 */
int user_file_open(struct target *target, const char *path);
