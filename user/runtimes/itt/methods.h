/*
 * Remembers one process's ITT methods, since later events refer to earlier ones: an unload may give
 * only an id, and an inlined method only its parent's. It copies what it keeps of a
 * `struct itt_code`, which stays the caller's.
 */
#pragma once

#include "runtimes/sink.h"
#include "symbols/symbol_detail.h"

/* One event's account of some code. Its texts are "" where they are not known. */
struct itt_code {
    uint32_t id, parent;
    uint64_t start, size;
    const char *name, *class, *source, *module;
    span_list lines; /* without texts */
};

struct itt_methods;

struct itt_methods *itt_methods_new(void);
void itt_methods_free(struct itt_methods *methods);
/* Call it after events were lost, since they may have replaced the recent methods. */
void itt_methods_forget_recent(struct itt_methods *methods);

void itt_load(struct itt_methods *methods, const struct itt_code *code, struct sink *sink);
/* Adds inlined code to the method that it lies in, whose load may come before or after. */
void itt_inline(struct itt_methods *methods, const struct itt_code *code, struct sink *sink);
/* `start` and `size` count only if the id is not remembered. */
void itt_unload(struct itt_methods *methods, const struct itt_code *code, struct sink *sink);

/* Whether a recent method, or one inlined in it, has this id. */
bool itt_is_recent(const struct itt_methods *methods, uint32_t id);
bool itt_is_within_recent(const struct itt_methods *methods, const struct itt_code *code);
/* Whether the code is only a part of the range that is known under its id. */
bool itt_is_part(const struct itt_methods *methods, const struct itt_code *code);
