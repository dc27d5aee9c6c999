/*
 * What ITT's events leave for the listener to remember: ids, and which method is inlined in which.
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
/* After events were lost, which may have replaced the recent methods. */
void itt_methods_doubt(struct itt_methods *methods);

void itt_load(struct itt_methods *methods, const struct itt_code *code, struct sink *sink);
/* It joins the method that it lies in, which may have come before or may yet come. */
void itt_inline(struct itt_methods *methods, const struct itt_code *code, struct sink *sink);
/* `start` and `size` count only if the id is not remembered. */
void itt_unload(struct itt_methods *methods, const struct itt_code *code, struct sink *sink);

/* Whether a recent method, or one inlined in it, has this id. */
bool itt_is_recent(const struct itt_methods *methods, uint32_t id);
bool itt_is_within_recent(const struct itt_methods *methods, const struct itt_code *code);
/* Whether the code is less than all that is known under its id. */
bool itt_is_part(const struct itt_methods *methods, const struct itt_code *code);
