/* The parts of the HotSpot runtime. */
#pragma once

#include "bpf/runtimes/hotspot/blob.h"
#include "runtimes/runtime.h"

_Static_assert(sizeof(struct hotspot_layout) <= LAYOUT_SIZE_MAX, "the layout must fit its map");
_Static_assert(sizeof(struct hotspot_blob) <= EVENT_PAYLOAD_MAX, "a blob must fit an event");

/* layout.c: reads the JVM's description of itself. */
int hotspot_read_layout(struct elf_file *file, struct hotspot_layout *ret, struct reason *refusal);

/* name.c: appends the name as `jcmd Compiler.perfmap` spells it. -EINVAL if it is no method's. */
int hotspot_spell(const struct hotspot_blob *blob, struct buffer *name);

/* hotspot.c: loads a blob whose names have been read. */
void hotspot_load(const struct hotspot_blob *blob, struct sink *sink);

/* rundown.c */
int hotspot_rundown(struct instance *instance, struct sink *sink);
/* classes.c */
void hotspot_list_interpreted(struct instance *instance, struct sink *sink);

/* unwind.c */
bool hotspot_unwind(struct unwinding *unwinding, const struct range *range);
