/*
 * How far a process has got in starting, and whether it may copy its own code later. A copy of code
 * takes its breakpoints along, to where the kernel does not know them, and the process then dies of
 * SIGTRAP. These calls can block.
 */
#pragma once

#include "target/target.h"

/*
 * 1 once the dynamic linker has run the libraries' constructors and started the program, or if
 * there is no dynamic linker; 0 before that; or a negative errno.
 */
int startup_has_left_linker(struct target *target);
/*
 * 1, with the reason, if a preloaded library may move the code at `address` at any time; 0; or a
 * negative errno.
 */
int startup_find_code_mover(struct target *target, uint64_t address, struct reason *reason);
