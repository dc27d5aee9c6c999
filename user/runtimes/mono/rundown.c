/*
 * Walks each domain's table of compiled code, and its hash of interpreted methods. Code that is
 * freed during the walk has an event of its own, which is dated later and so overrides the walk.
 */
#include "runtimes/mono/mono.h"

#define CHUNKS_MAX (1 << 16)
#define BUCKETS_MAX (1U << 22)
#define METHODS_MAX (1U << 22)
#define TRIES 16

struct walk {
    struct instance *instance;
    struct target *target;
    struct sink *sink;
    uint64_t domain;
    struct mono_code code;
};

static void visit(struct walk *walk, const __u64 *sources, size_t count, bool interpreted)
{
    const struct mono_layout *layout = mono_layout_of(walk->instance->build);
    struct mono_code *code = &walk->code;

    target_cache(walk->target, true);
    for (size_t i = 0; i < count && !sink_is_full(walk->sink) && !walk->target->error; i++) {
        if ((interpreted ? mono_read_interpreted(walk->target, layout, sources[i], code)
                         : mono_read_compiled(walk->target, layout, walk->instance->bias,
                                              walk->domain, sources[i], code)) <= 0)
            continue;
        mono_read_name(walk->target, code);
        mono_load(walk->instance, code, walk->sink);
    }
    target_cache(walk->target, false);
}

/* An insertion shifts the elements, so a chunk counts only if it reads the same twice. */
static int read_chunk(struct walk *walk, uint64_t table, uint32_t index,
                      struct MonoJitInfoTableChunk *ret)
{
    struct MonoJitInfoTableChunk again;
    uint64_t chunk;

    if (PEEK(walk->target, MONO_FIELD(table, MonoJitInfoTable, chunks) + index * sizeof(chunk),
             chunk) ||
        PEEK(walk->target, chunk, *ret) || PEEK(walk->target, chunk, again))
        return -EFAULT;
    if (memcmp(ret, &again, sizeof(again)) != 0)
        return -EAGAIN;
    return ret->num_elements <= MONO_CHUNK_SIZE ? 0 : -EUCLEAN;
}

/*
 * Mono replaces the table whenever a chunk is full. It is sorted by the code's end, so the walk
 * of the next one resumes at `*reached`.
 */
static int walk_table(struct walk *walk, uint64_t *reached)
{
    uint64_t slot = MONO_FIELD(walk->domain, MonoDomain, jit_info_table), address, current;
    struct MonoJitInfoTableChunk chunk;
    struct MonoJitInfoTable table;
    uint32_t index = 0;

    if (PEEK(walk->target, slot, address))
        return -EFAULT;
    if (!address)
        return 0; /* the domain is being made or freed */
    if (PEEK(walk->target, address, table) || table.domain != walk->domain ||
        table.num_chunks > CHUNKS_MAX)
        return -EUCLEAN;
    for (uint32_t high = table.num_chunks; index < high;) {
        uint32_t middle = (index + high) / 2;

        if (read_chunk(walk, address, middle, &chunk) == 0 && chunk.last_code_end < *reached)
            index = middle + 1;
        else
            high = middle;
    }
    for (; index < table.num_chunks && !sink_is_full(walk->sink); index++) {
        sink_stamp(walk->sink);

        int r = read_chunk(walk, address, index, &chunk);

        if (r < 0 || PEEK(walk->target, slot, current) || current != address)
            return r ?: -EAGAIN;
        visit(walk, chunk.data, chunk.num_elements, false);
        *reached = MAX(*reached, chunk.last_code_end);
    }
    return 0;
}

/*
 * A method is in the hash before it is prepared. One that is prepared during visit() could point
 * into a page that has been cached as it was before, so only those that are prepared now count.
 */
static size_t keep_prepared(struct target *target, __u64 *methods, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        uint64_t jinfo;

        if (PEEK(target, MONO_FIELD(methods[i], InterpMethod, jinfo), jinfo) == 0 && jinfo)
            methods[kept++] = methods[i];
    }
    return kept;
}

static int walk_hash(struct walk *walk)
{
    struct MonoInternalHashTable hash, after;
    AUTO_VECTOR VECTOR(__u64) methods = {};
    uint64_t info;

    sink_stamp(walk->sink);
    if (PEEK(walk->target, MONO_FIELD(walk->domain, MonoDomain, runtime_info), info))
        return -EFAULT;
    if (!info)
        return 0;

    uint64_t address = MONO_FIELD(info, MonoJitDomainInfo, interp_code_hash);

    if (PEEK(walk->target, address, hash) || hash.size > BUCKETS_MAX ||
        hash.num_entries > METHODS_MAX)
        return -EUCLEAN;
    if (!hash.num_entries)
        return 0;

    AUTO_FREE uint64_t *buckets = xmalloc(hash.size * sizeof(*buckets));

    if (target_read(walk->target, hash.table, buckets, hash.size * sizeof(*buckets)) < 0)
        return -EFAULT;
    for (uint32_t i = 0; i < hash.size; i++) {
        for (uint64_t method = buckets[i]; method;) {
            VECTOR_PUSH(&methods, method);
            if (methods.count > 2UL * hash.num_entries ||
                PEEK(walk->target, MONO_FIELD(method, InterpMethod, next_jit_code_hash), method))
                return -EUCLEAN;
        }
    }
    /* A rehash moves the methods from one chain to another. */
    if (PEEK(walk->target, address, after) || after.table != hash.table ||
        after.size != hash.size || methods.count < MIN(hash.num_entries, after.num_entries))
        return -EAGAIN;
    visit(walk, methods.items, keep_prepared(walk->target, methods.items, methods.count), true);
    return 0;
}

static int list_compiled(struct walk *walk)
{
    uint64_t reached = 0;
    int r = -EAGAIN;

    for (int tries = 0; r < 0 && tries < TRIES; tries++) {
        uint64_t before = reached;

        r = walk_table(walk, &reached);
        tries = reached == before ? tries : 0;
    }
    return r;
}

static int list_interpreted(struct walk *walk)
{
    for (int tries = 0; tries < TRIES; tries++)
        if (walk_hash(walk) == 0)
            return 0;
    return -EUCLEAN;
}

static int walk_domains(struct instance *instance, struct sink *sink,
                        int (*walk_domain)(struct walk *walk))
{
    const struct mono_layout *layout = mono_layout_of(instance->build);
    AUTO_FREE struct walk *walk = NEW(struct walk);
    struct target *target = instance->target;
    uint64_t list;
    uint16_t count;
    int r = 0;

    walk->instance = instance;
    walk->target = target;
    walk->sink = sink;
    if (PEEK(target, instance->bias + layout->appdomain_list_size, count))
        return -EFAULT;
    for (size_t i = 0; i < count; i++) {
        /* The list moves as it grows. */
        if (PEEK(target, instance->bias + layout->appdomains_list, list) ||
            PEEK(target, list + i * sizeof(walk->domain), walk->domain))
            return -EFAULT;

        int result = walk->domain ? walk_domain(walk) : 0;

        r = r ?: result;
    }
    return r;
}

int mono_rundown(struct instance *instance, struct sink *sink)
{
    struct line_cache *line_files = &mono_state_of(instance)->line_files;

    line_cache_clear(line_files); /* a PDB may have been put in place since */

    int r = walk_domains(instance, sink, list_compiled);

    line_cache_clear(line_files); /* events will need few of them again */
    return r;
}

int mono_rundown_interpreted(struct instance *instance, struct sink *sink)
{
    return walk_domains(instance, sink, list_interpreted);
}
