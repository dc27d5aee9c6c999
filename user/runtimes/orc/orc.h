/*
 * LLVM's ORC. One hook serves every program that links with its RuntimeDyld layer: a *host*. LLVM
 * keeps no list of its code that could be found from outside, so each rundown is a host's own.
 */
#pragma once

#include "bpf/runtimes/orc/event.h"
#include "runtimes/object.h"
#include "runtimes/runtime.h"

/* The events that one thread has sent so far about the object that it is linking. */
struct pending_object {
    uint32_t tid;
    uint64_t received;
    struct buffer parts; /* blocks, each a struct orc_part */
    VECTOR(struct orc_place) places;
};

struct orc_state {
    VECTOR(struct pending_object) pending;
    bool has_host;
    uint64_t host_root; /* the variable that the host's list hangs from; 0 until it is found */
};

/* state.c */
struct orc_state *orc_state_of(struct instance *instance);
void orc_pending_clear(struct pending_object *pending);
void orc_release(struct instance *instance);

/* image.c: an object file in our own memory, whose sections are yet to be given their addresses. */
extern const struct code_class orc_function_class;

/* All zeros. The caller fills its `tail`, and frees it. */
struct object_copy *orc_image_new(size_t size);
/* NULL if it has no such section. The header may not be aligned. */
void *orc_image_section(struct object_copy *image, size_t index);
void orc_image_place_section(struct object_copy *image, size_t index, uint64_t address);
/* Loads the functions of the sections that have an address. */
int orc_image_load(const struct object_copy *image, struct sink *sink);

/* decode.c */
void orc_decode(struct instance *instance, const struct event *event, struct sink *sink);

/* host_file.c: one of the host's files, which is read and never probed. */
struct host_file {
    int fd;
    struct elf_file *elf;
    uint64_t bias;
};

#define AUTO_HOST_FILE(name) CLEANUP(host_file_close) struct host_file name = {.fd = -1}

/* The first mapping of the first file whose name begins with `name`, or NULL. */
const struct mapping *host_file_find(const mapping_list *mappings, const char *name);
int host_file_open(struct target *target, const struct mapping *first, struct host_file *ret);
/* The run-time address of a symbol. */
int host_file_symbol(const struct host_file *file, const char *name, uint64_t *ret);
void host_file_close(struct host_file *file);

/*
 * julia.c and postgres.c. They return -ENOENT if the process is not that host, and -ENOTSUP if it
 * is a build whose list is not known.
 */
int julia_rundown(struct instance *instance, const mapping_list *mappings, struct sink *sink);
int postgres_rundown(struct instance *instance, const mapping_list *mappings, struct sink *sink);
/* Each appends nothing for a name that is not of its host's form. */
void julia_spell_method(const struct symbol *symbol, struct buffer *name);
void postgres_spell_method(const struct symbol *symbol, struct buffer *name);
