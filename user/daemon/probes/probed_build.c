#include "daemon/probes/probed_build.h"

struct probed_build *build_set_find(const struct build_set *set, uint32_t id)
{
    struct probed_build *probed;

    HASH_FIND(hh, set->by_id, &id, sizeof(id), probed);
    return probed;
}

uint32_t build_set_free_ids(struct build_set *set, size_t count)
{
    for (size_t free = 0; free < count;) {
        free = set->last_id == BUILD_ID_MAX ? 0 : free;
        set->last_id = set->last_id % BUILD_ID_MAX + 1;
        free = build_set_find(set, set->last_id) ? 0 : free + 1;
    }
    return set->last_id + 1 - count;
}

/* Their events may still be in the ring, so their ids are not used again either. */
void build_set_prune_layouts(struct build_set *set)
{
    struct kernel *kernel = set->services->kernel;

    for (uint32_t id = kernel_next_layout(kernel, 0), next; id; id = next) {
        next = kernel_next_layout(kernel, id);
        set->last_id = MAX(set->last_id, id);
        if (!build_set_find(set, id))
            kernel_remove_layout(kernel, id);
    }
}

struct probed_build *probed_build_new(struct build_set *set, struct build *build, const char *path,
                                      uint32_t id, bool turn)
{
    struct probed_build *probed = NEW(struct probed_build);

    *probed = (struct probed_build){set, NULL, build, xstrdup(path), id, .references = 1};
    HASH_ADD(hh, set->by_id, id, sizeof(probed->id), probed);
    if (build_is_supported(build) &&
        kernel_set_layout(set->services->kernel, id, build, turn) == -E2BIG)
        reason_set(&build->refusal, "the limit of %d probed builds is reached", BUILDS_MAX);
    return probed;
}

void probed_build_retire(struct probed_build *probed)
{
    probed->file = NULL;
    kernel_remove_layout(probed->set->services->kernel, probed->id);
}

void probed_build_unref(struct probed_build *probed)
{
    if (--probed->references)
        return;
    HASH_DEL(probed->set->by_id, probed);
    build_free(probed->build);
    free(probed->path);
    free(probed);
}

/* An address that only the right mapping holds; 0 if it does not matter where the file is. */
static uint64_t landmark_of(const struct build *build)
{
    if (build->sites.count)
        return build->sites.items[0].address;
    VECTOR_FOREACH (segment, &build->segments)
        if (build->unhooked.text[0] && segment->p_flags & PF_X)
            return segment->p_vaddr + segment->p_filesz / 2;
    return 0;
}

bool probed_build_bias(const struct probed_build *probed, const struct sighting *sighting,
                       uint64_t *ret)
{
    const struct mapping_info *mapping = &sighting->mapping;
    uint64_t landmark = landmark_of(probed->build);
    uint64_t page = sysconf(_SC_PAGESIZE), offset = mapping->offset * page;
    uint64_t start = sighting->copy_end ? sighting->copy_start : mapping->start;
    uint64_t end = sighting->copy_end ?: mapping->end;

    *ret = 0;
    if (!landmark)
        return mapping->executable;
    /* Two segments can share a page of the file. Only code is mapped from the middle of one. */
    VECTOR_FOREACH (segment, &probed->build->segments) {
        bool is_code = segment->p_flags & PF_X;

        if (is_code != (bool)mapping->executable ||
            (!is_code && offset != (segment->p_offset & -page)))
            continue;
        *ret = elf_segment_bias(segment, mapping->start, offset);
        if (offset >= (segment->p_offset & -page) &&
            offset < segment->p_offset + segment->p_filesz && *ret + landmark >= start &&
            *ret + landmark < end)
            return true;
    }
    return false;
}
