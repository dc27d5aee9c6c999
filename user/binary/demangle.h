/* The readable names of C++ and Rust functions. */
#pragma once

/*
 * Without its parameters, as perf shows it. NULL if the name is not mangled; the caller frees it.
 */
char *demangle(const char *name);
