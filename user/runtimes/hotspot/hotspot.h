/*
 * What the files of the HotSpot runtime share. It keeps no state for a process: a blob, the JVM's
 * unit of generated code, is read into the caller's `struct hotspot_blob` and becomes one record.
 */
#pragma once

#include "bpf/runtimes/hotspot/blob.h"
#include "runtimes/runtime.h"

_Static_assert(sizeof(struct hotspot_layout) <= LAYOUT_SIZE_MAX, "the layout must fit its map");
_Static_assert(sizeof(struct hotspot_blob) <= EVENT_PAYLOAD_MAX, "a blob must fit an event");

/* layout.c: reads the JVM's description of itself. */
int hotspot_read_layout(struct elf_file *file, struct hotspot_layout *ret, struct reason *refusal);

/* name.c: appends the name as `jcmd Compiler.perfmap` spells it. -EINVAL if it is no method's. */
int hotspot_spell(const struct hotspot_blob *blob, struct buffer *name);

/* load.c: adds the record of a blob whose names have been read. */
void hotspot_load(const struct hotspot_blob *blob, struct sink *sink);

/* The functions of `struct runtime`, each in the file of its name. */
int hotspot_inspect(struct elf_file *file, struct build *build);
void hotspot_decode(struct instance *instance, const struct event *event, struct sink *sink);
int hotspot_rundown(struct instance *instance, struct sink *sink);
int hotspot_rundown_interpreted(struct instance *instance, struct sink *sink);
/* This one is in the file that is named for the architecture. */
bool hotspot_unwind(struct unwinding *unwinding, const struct range *range);
