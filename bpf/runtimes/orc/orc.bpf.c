/*
 * RTDyldObjectLinkingLayer::onObjLoad(this, R, Obj, MemMgr, LoadedObjInfo, Resolved, ...), which is
 * called once an object's sections have their addresses; and Memory::releaseMappedMemory(block).
 */
#include "bpf/probe.h"

#include <linux/elf.h>

#include "bpf/runtimes/orc/event.h"

#define OBJECT_ARGUMENT (RESULT_ADDRESS_ARGUMENTS + 2)
#define RESOLVED_ARGUMENT (RESULT_ADDRESS_ARGUMENTS + 5)
#define SECTIONS_MAX 16384
#define PLACES_MAX 256    /* in one event */
#define TREE_DEPTH_MAX 64 /* a balanced tree that deep would not fit in memory */

/* Of std::map<StringRef, JITEvaluatedSymbol>. */
struct resolved_node {
    struct tree_links links;
    struct string_ref name;
    __u64 Address;
};

/* It lies behind the payload, where the verifier does not follow its values through each loop. */
struct progress {
    struct string_ref object;
    __u64 section_headers, section_names; /* addresses */
    __u64 offset, left;                   /* of the stretch that is being sent */
    __u64 sent, failed;
    __u64 places, depth;
    __u64 nodes[TREE_DEPTH_MAX]; /* yet to be visited */
};

static __always_inline struct progress *progress_of(struct hit *hit)
{
    return hit->payload + EVENT_PAYLOAD_MAX;
}

static __always_inline void send(struct hit *hit, enum orc_site site, __u64 size)
{
    struct progress *progress = progress_of(hit);

    hit->event->site = site;
    emit(hit, size, 0, ~0ULL);
    progress->sent += size;
    progress->failed |= progress->sent > ORC_SENT_MAX;
}

static long send_part(__u32 index, struct hit **context)
{
    struct hit *hit = *context;
    struct progress *progress = progress_of(hit);
    struct orc_part *part = hit->payload;
    __u64 size = progress->left;

    if (!size || progress->failed)
        return 1;
    PIN(size);
    if (size > ORC_PART_MAX)
        size = ORC_PART_MAX;
    if (peek(NULL, progress->object.Data + progress->offset, part->bytes, size)) {
        progress->failed = true;
        return 1;
    }
    part->offset = progress->offset;
    progress->offset += size;
    progress->left -= size;
    send(hit, ORC_OBJECT_PART, sizeof(*part) + size);
    return 0;
}

static __always_inline void send_stretch(struct hit *hit, __u64 offset, __u64 size)
{
    progress_of(hit)->offset = offset;
    progress_of(hit)->left = size;
    bpf_loop(ORC_SENT_MAX / ORC_PART_MAX + 1, send_part, &hit, 0);
}

static __always_inline bool has_name(__u64 address, const char *wanted, __u32 size)
{
    char name[sizeof(".rela.eh_frame")], difference = 0;

    if (peek(NULL, address, name, size))
        return false;
#pragma unroll
    for (__u32 i = 0; i < size; i++)
        difference = (char)(difference | (name[i] ^ wanted[i]));
    return !difference;
}

static long send_section(__u32 index, struct hit **context)
{
    struct hit *hit = *context;
    struct progress *progress = progress_of(hit);
    Elf64_Shdr section;

    if (progress->failed ||
        PEEK(NULL, progress->section_headers + index * sizeof(section), section))
        return 1;

    __u64 name = progress->section_names + section.sh_name;

    if (section.sh_type == SHT_SYMTAB || section.sh_type == SHT_STRTAB ||
        has_name(name, ".eh_frame", sizeof(".eh_frame")) ||
        has_name(name, ".rela.eh_frame", sizeof(".rela.eh_frame")))
        send_stretch(hit, section.sh_offset, section.sh_size);
    return 0;
}

static __always_inline void send_tables(struct hit *hit)
{
    struct progress *progress = progress_of(hit);
    Elf64_Ehdr header;
    Elf64_Shdr names;

    if (PEEK(NULL, progress->object.Data, header) || header.e_shnum > SECTIONS_MAX ||
        PEEK(NULL, progress->object.Data + header.e_shoff + header.e_shstrndx * sizeof(names),
             names)) {
        progress->failed = true;
        return;
    }
    progress->section_headers = progress->object.Data + header.e_shoff;
    progress->section_names = progress->object.Data + names.sh_offset;
    send_stretch(hit, 0, sizeof(header));
    send_stretch(hit, header.e_shoff, header.e_shnum * sizeof(names));
    bpf_loop(header.e_shnum, send_section, &hit, 0);
}

static __always_inline void push_node(struct progress *progress, __u64 node)
{
    if (node)
        progress->nodes[progress->depth++ % TREE_DEPTH_MAX] = node;
}

static long send_place(__u32 index, struct hit **context)
{
    struct hit *hit = *context;
    struct progress *progress = progress_of(hit);
    struct orc_place *place = (struct orc_place *)hit->payload + progress->places % PLACES_MAX;
    struct resolved_node node;

    if (!progress->depth || progress->failed)
        return 1;

    __u64 top = --progress->depth;

    PIN(top);
    if (top >= TREE_DEPTH_MAX - 1 || PEEK(NULL, progress->nodes[top], node)) {
        progress->failed = true;
        return 1;
    }
    push_node(progress, node.links.left);
    push_node(progress, node.links.right);

    __u64 size = node.name.Length;

    *place = (struct orc_place){node.Address, {size}};
    PIN(size);
    if (size > ORC_NAME_END_SIZE)
        size = ORC_NAME_END_SIZE;
    if (peek(NULL, node.name.Data + node.name.Length - size, place->name.end, size))
        progress->failed = true;
    if (++progress->places == PLACES_MAX || !progress->depth) {
        send(hit, ORC_SYMBOL_PLACES, progress->places * sizeof(*place));
        progress->places = 0;
    }
    return 0;
}

static __always_inline void on_object(struct hit *hit)
{
    struct progress *progress = progress_of(hit);
    struct orc_object *object = hit->payload;
    struct llvm_binary binary = {};
    struct tree resolved = {};

    progress->failed = PEEK(NULL, register_argument(hit->regs, OBJECT_ARGUMENT), binary) ||
                       PEEK(NULL, register_argument(hit->regs, RESOLVED_ARGUMENT), resolved) ||
                       binary.Buffer.Length > ORC_OBJECT_SIZE_MAX;
    progress->object = binary.Buffer;
    progress->sent = progress->places = progress->depth = 0;
    send_tables(hit);
    push_node(progress, resolved.root);
    bpf_loop(ORC_SENT_MAX / sizeof(struct orc_place), send_place, &hit, 0);
    *object = (struct orc_object){progress->object.Length, progress->failed ? 0 : progress->sent};
    send(hit, ORC_OBJECT_LINKED, sizeof(*object));
}

static __always_inline void on_hit(struct hit *hit)
{
    struct orc_memory_block *block = hit->payload;

    if (hit->event->site == ORC_OBJECT_LINKED)
        on_object(hit);
    else if (PEEK(NULL, register_argument(hit->regs, 0), *block) == 0 && block->AllocatedSize)
        emit(hit, sizeof(*block), block->Address, block->Address + block->AllocatedSize);
}
