/*
 * CoreCLR: the calls that feed its own perf map, which it makes whether or not that is enabled, and
 * the two that free code.
 */
#include "bpf/probe.h"

#include "bpf/runtimes/coreclr/pools.h"

#define ANNOUNCED_MAX 16384
#define EMITTED_MAX 1024
#define BLOCKS_MAX 65536
/* What one method may spend on pools. The next goes on from there. */
#define POOL_STEPS_MAX 4096
#define POOL_BYTES_MAX (16 * CORECLR_CHUNK_MAX)

struct announcement {
    struct process_id process;
    struct coreclr_module_id module;
};

/*
 * The modules that the daemon has been told of, and whether each is made with Reflection.Emit; and
 * for those, how much of their metadata it has been sent. Telling it twice does no harm.
 */
DEFINE_MAP(announced, BPF_MAP_TYPE_LRU_HASH, struct announcement, __u8, ANNOUNCED_MAX);
DEFINE_MAP(pools_sent, BPF_MAP_TYPE_LRU_HASH, struct announcement, struct coreclr_pool_progress,
           EMITTED_MAX);

/*
 * Only the lower half of the payload buffer is sent. A method is built in the upper half, so that
 * its modules' events can be sent before it.
 */
struct upper_half {
    struct coreclr_method method;
    struct coreclr_pool_walk walk;
    __u64 walked_module; /* the last one, since a method's types mostly share theirs */
    __u32 pool_steps, pool_bytes;
};

_Static_assert(sizeof(struct upper_half) <= EVENT_PAYLOAD_MAX, "a method must fit");

struct work {
    struct hit *hit;
    __u64 address, size;
};

static __always_inline struct upper_half *upper_half_of(struct hit *hit)
{
    return hit->payload + EVENT_PAYLOAD_MAX;
}

static __always_inline struct coreclr_method *method_of(struct hit *hit)
{
    return &upper_half_of(hit)->method;
}

/*
 * Sends an event about a module. Its range is empty, so that losing it withdraws no name: the
 * daemon then reads the module itself.
 */
static __always_inline void emit_aside(struct hit *hit, enum coreclr_site site, __u64 size)
{
    hit->event->site = site;
    emit(hit, size, ~0ULL, 0);
}

static long step_types(__u64 index, struct work *work)
{
    return !coreclr_step_types(NULL, work->hit->layout, method_of(work->hit));
}

static long scan_signature(__u32 index, struct work *work)
{
    coreclr_scan_signature(NULL, work->hit->layout, method_of(work->hit), index);
    return 0;
}

/* A path's length is not known, and what follows it may be unmapped. */
static __always_inline void read_path(struct coreclr_module *module, __u64 path)
{
    __u64 size = (1 << ARCH_PAGE_SHIFT) - path % (1 << ARCH_PAGE_SHIFT);

    if (PEEK(NULL, path, module->path) == 0)
        return;
    PIN(size);
    if (size < sizeof(module->path))
        peek(NULL, path, module->path, size);
}

static long note_file(struct task_struct *task, struct vm_area_struct *vma, struct work *work)
{
    struct coreclr_module *module = work->hit->payload;
    struct inode *inode = BPF_CORE_READ(vma, vm_file, f_inode);

    module->inode = BPF_CORE_READ(inode, i_ino);
    module->device = BPF_CORE_READ(inode, i_sb, s_dev);
    module->file_offset = (vma->vm_pgoff << ARCH_PAGE_SHIFT) + module->base - vma->vm_start;
    return 0;
}

static long send_bytes(__u32 index, struct work *work)
{
    struct coreclr_module_bytes *chunk = work->hit->payload; /* the id is in place */
    __u64 offset = (__u64)index * CORECLR_CHUNK_MAX, size = work->size - offset;

    if (offset >= work->size)
        return 1;
    PIN(size);
    if (size > CORECLR_CHUNK_MAX)
        size = CORECLR_CHUNK_MAX;
    if (peek(NULL, work->address + offset, chunk->bytes, size))
        return 1;
    chunk->offset = offset;
    emit_aside(work->hit, CORECLR_MODULE_BYTES, sizeof(*chunk) + size);
    return 0;
}

/* Returns whether the module is made with Reflection.Emit. */
static __always_inline bool announce(struct work *work, const struct announcement *key)
{
    struct hit *hit = work->hit;
    struct coreclr_module *module = hit->payload;
    __u8 *known = bpf_map_lookup_elem(&announced, key);
    __u64 path;

    if (known)
        return *known;
    if (coreclr_read_module(NULL, hit->layout, key->module.address, module, &path))
        return false;
    read_path(module, path);

    __u8 emitted = !module->base;

    /* It fails while another thread changes the mappings; then the next method tries again. */
    bool settled =
        emitted || bpf_find_vma(bpf_get_current_task_btf(), module->base, note_file, work, 0) == 0;

    work->address = module->base;
    work->size = module->size;
    emit_aside(hit, CORECLR_MODULE, sizeof(*module));
    /* An assembly loaded from bytes has no file to go back to once it is unloaded. */
    if (!module->path[0] && !(module->image_flags & IMAGE_IS_MAPPED) &&
        work->size <= CORECLR_COPIED_MAX)
        bpf_loop(CORECLR_COPIED_MAX / CORECLR_CHUNK_MAX, send_bytes, work, 0);
    /* Marked only once it is sent, or another thread could send a method ahead of its module. */
    if (settled)
        bpf_map_update_elem(&announced, key, &emitted, BPF_ANY);
    return emitted;
}

static long send_piece(__u32 index, struct work *work)
{
    struct hit *hit = work->hit;
    struct upper_half *state = upper_half_of(hit);
    struct coreclr_pool_piece *piece = hit->payload; /* the id is in place */

    if (state->pool_steps++ >= POOL_STEPS_MAX || state->pool_bytes >= POOL_BYTES_MAX ||
        !coreclr_step_pools(NULL, hit->layout, &state->walk, piece))
        return 1;
    state->pool_bytes += piece->size;
    if (piece->size)
        emit_aside(hit, CORECLR_POOL_PIECE,
                   __builtin_offsetof(struct coreclr_pool_piece, bytes) + piece->size);
    return 0;
}

/* Sends what an emitted module's metadata has gained, and the row of its `method` unless 0. */
static __always_inline void send_pools(struct work *work, const struct announcement *key,
                                       __u32 method)
{
    struct hit *hit = work->hit;
    struct upper_half *state = upper_half_of(hit);
    struct coreclr_pool_walk *walk = &state->walk;
    struct coreclr_pool_piece *piece = hit->payload;
    const struct coreclr_pool_progress *sent = bpf_map_lookup_elem(&pools_sent, key);
    __u64 dropped = hit->watch->dropped;

    walk->progress = sent ? *sent : (struct coreclr_pool_progress){};
    walk->method = method;
    piece->id = key->module;
    coreclr_begin_pools(NULL, hit->layout, key->module.address, walk);
    bpf_loop(POOL_STEPS_MAX, send_piece, work, 0);
    state->walked_module = key->module.address;
    state->method.head.pools_unsent |= !walk->finished || hit->watch->dropped != dropped;
    /* Also after a drop, so as not to press on a full ring: the daemon reads what it lacks. */
    bpf_map_update_elem(&pools_sent, key, &walk->progress, BPF_ANY);
}

static long describe_module(__u32 index, struct work *work)
{
    struct upper_half *state = upper_half_of(work->hit);
    struct coreclr_type *type = &state->method.types[index % CORECLR_TYPES_MAX];
    struct announcement key = {work->hit->event->process, type->module};

    /* The type of a DynamicMethod has no row, and its name needs no metadata. */
    if (type->shape == SHAPE_CLASS && announce(work, &key) && type->number &&
        type->module.address != state->walked_module)
        send_pools(work, &key, index ? 0 : state->method.head.row);
    return 0;
}

static __always_inline enum coreclr_tier
tier_of(const struct coreclr_layout *layout, const struct coreclr_method_head *head, __u64 config)
{
    struct native_code_version version;
    __u8 minimal, optimized;

    if (PEEK(NULL, config + layout->PrepareCodeConfig.m_jitSwitchedToMinOpt, minimal) ||
        PEEK(NULL, config + layout->PrepareCodeConfig.m_jitSwitchedToOptimized, optimized) ||
        PEEK(NULL, config + layout->PrepareCodeConfig.m_nativeCodeVersion, version))
        return TIER_UNKNOWN;
    if (minimal || optimized)
        return minimal ? TIER_MINIMAL : TIER_OPTIMIZED;
    if (!(head->flags3 & METHOD_IS_TIERED))
        return TIER_UNTIERED;
    return version.m_storageKind == VERSION_EXPLICIT
               ? coreclr_tier_of_node(NULL, layout, version.pointer)
               : TIER_0;
}

/* Appends to the payload, and returns its new size. */
static __always_inline __u64 pack(struct hit *hit, __u64 end, const void *data, __u64 size,
                                  __u64 limit)
{
    PIN(size);
    if (size > limit)
        size = limit;
    bpf_probe_read_kernel(hit->payload + end, size, data);
    return end + size;
}

static __always_inline void on_method(struct hit *hit)
{
    struct upper_half *state = upper_half_of(hit);
    struct coreclr_method *method = &state->method;
    struct coreclr_method_head *head = &method->head;
    struct work work = {.hit = hit};
    __u16 site = hit->event->site;

    if (coreclr_read_method(NULL, hit->layout, register_argument(hit->regs, 0), method))
        head->type_count = 0;
    head->start = register_argument(hit->regs, 1);
    head->tier = TIER_PRECOMPILED;
    if (site == CORECLR_COMPILED) {
        head->size = register_argument(hit->regs, 2);
        head->tier = tier_of(hit->layout, head, register_argument(hit->regs, 3));
        coreclr_read_bounds(NULL, hit->layout, method);
    }
    bpf_loop(2 * CORECLR_TYPES_MAX, step_types, &work, 0);
    bpf_loop(head->signature_size, scan_signature, &work, 0);
    state->walked_module = state->pool_steps = state->pool_bytes = 0;
    bpf_loop(head->type_count, describe_module, &work, 0);

    __u64 end = pack(hit, 0, head, sizeof(*head), sizeof(*head));

    end = pack(hit, end, method->types, head->type_count * sizeof(method->types[0]),
               sizeof(method->types));
    end = pack(hit, end, method->name, head->name_size, sizeof(method->name));
    end = pack(hit, end, method->signature, head->signature_size, sizeof(method->signature));
    end = pack(hit, end, method->bounds, head->bounds_size, sizeof(method->bounds));
    hit->event->site = site;
    emit(hit, end, head->start, head->start + head->size);
}

static __always_inline void emit_freed(struct hit *hit, __u64 start, __u64 size)
{
    *(struct coreclr_freed *)hit->payload = (struct coreclr_freed){start, size};
    emit(hit, sizeof(struct coreclr_freed), start, start + size);
}

/* A DynamicMethod has been collected. It has one body, or none if it was never called. */
static __always_inline void on_method_destroyed(struct hit *hit)
{
    const struct coreclr_layout *layout = hit->layout;
    __u64 desc = register_argument(hit->regs, 0);
    __u64 start = coreclr_first_code(NULL, layout, desc,
                                     coreclr_follow(NULL, desc + layout->MethodDesc.Flags));
    __u64 header = coreclr_code_header(NULL, start);

    if (coreclr_follow(NULL, header + layout->RealCodeHeader.MethodDesc) == desc)
        emit_freed(hit, start, 1);
}

/* Steps `address` along the allocator's list, and sets `size` at the block that is released. */
static long find_block(__u32 index, struct work *work)
{
    const struct coreclr_layout *layout = work->hit->layout;
    __u64 block = work->address;

    if (coreclr_follow(NULL, block + layout->BlockRX.baseRX) ==
        register_argument(work->hit->regs, 1)) {
        work->size = coreclr_follow(NULL, block + layout->BlockRX.size);
        return 1;
    }
    work->address = coreclr_follow(NULL, block + layout->BlockRX.next);
    return !work->address;
}

/* A heap of code or stubs is given back, as those of an unloaded assembly are. */
static __always_inline void on_memory_released(struct hit *hit)
{
    const struct coreclr_layout *layout = hit->layout;
    __u64 allocator = register_argument(hit->regs, 0);
    struct work work = {
        hit, coreclr_follow(NULL, allocator + layout->ExecutableAllocator.m_pFirstBlockRX)};

    bpf_loop(BLOCKS_MAX, find_block, &work, 0);
    if (work.size) /* with W^X turned off there is no list */
        emit_freed(hit, register_argument(hit->regs, 1), work.size);
}

static __always_inline void on_stub(struct hit *hit)
{
    const struct coreclr_layout *layout = hit->layout;
    struct coreclr_stub *stub = hit->payload;
    __u16 site = hit->event->site;

    stub->type[0] = stub->owner[0] = '\0';
    if (site == CORECLR_STUB) {
        if (layout->version >= 10 &&
            (__u32)register_argument(hit->regs, CORECLR_STUB_TYPE_ARGUMENT) ==
                CORECLR_STUB_WITHIN_BLOCK)
            return;
        stub->type_address = register_argument(hit->regs, 0);
        stub->owner_address = register_argument(hit->regs, 1);
        bpf_probe_read_user_str(stub->type, sizeof(stub->type), (void *)stub->type_address);
        bpf_probe_read_user_str(stub->owner, sizeof(stub->owner), (void *)stub->owner_address);
        stub->start = register_argument(hit->regs, 2);
        stub->size = register_argument(hit->regs, 3);
    } else {
        stub->start = register_argument(hit->regs, 1);
        stub->size = register_argument(hit->regs, 2);
    }
    emit(hit, sizeof(*stub), stub->start, stub->start + stub->size);
}

static __always_inline void on_hit(struct hit *hit)
{
    __u16 site = hit->event->site;

    if (site == CORECLR_COMPILED || site == CORECLR_PRECOMPILED)
        on_method(hit);
    else if (site == CORECLR_METHOD_DESTROYED)
        on_method_destroyed(hit);
    else if (site == CORECLR_MEMORY_RELEASED)
        on_memory_released(hit);
    else
        on_stub(hit);
}
