/*
 * Finds the symbol table that a distribution has stripped from a file: in its debug file, by build
 * id or by debug link, or compressed in its own .gnu_debugdata.
 *
 * libdwfl can do all of that, but it maps the files, which a target could then truncate under us,
 * it knows of no other root, and it unpacks without a limit.
 */
#pragma once

#include "binary/elf_file.h"

/* `root` is that of a process that maps the file. Returns whether the file has got symbols. */
bool debug_symbols_add(struct elf_file *file, int root);
