#include "profile/views/image_set.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "profile/compilations.h"
#include "profile/symbolizer.h"
#include "runtimes/runtime.h"
#include "runtimes/sources.h"
#include "symbols/symbol_detail.h"

#define UNKNOWN_TARGET "[unknown]"

/* Code that moves keeps its symbol, and so its place. */
struct slot {
    struct {
        const struct symbol *symbol;
        uint64_t size;
    } key;
    uint64_t offset;
    UT_hash_handle hh;
};

struct filling {
    const struct image_set *set;
    int directory, error;
    struct image *open;
    struct symbol *unknown; /* stands for a target that has no name */
};

void image_set_free(struct image_set *set)
{
    struct image *image, *next_image;
    struct slot *slot, *next_slot;

    HASH_ITER (hh, set->images, image, next_image) {
        HASH_ITER (hh, image->slots, slot, next_slot) {
            HASH_DEL(image->slots, slot);
            free(slot);
        }
        HASH_DEL(set->images, image);
        stand_ins_free(&image->stand_ins);
        table_free(&image->places);
        free(image->name);
        free(image->path);
        free(image);
    }
    free(set->code.items);
}

static struct image *find_image(const struct image_set *set, const struct process_history *history)
{
    struct image *image;

    HASH_FIND_PTR(set->images, &history, image);
    return image;
}

static bool is_taken(const struct image_set *set, const char *path)
{
    for (const struct image *other = set->images; other; other = other->hh.next)
        if (text_equal(other->path, path))
            return true;
    return access(path, F_OK) == 0;
}

static struct image *add_image(struct image_set *set, const struct process_history *history)
{
    struct image *image = NEW(struct image);

    /* A recording that was renamed or copied still needs its images, so none is replaced. */
    for (unsigned number = 1; !image->path || is_taken(set, image->path); number++) {
        free(image->name);
        free(image->path);
        image->name = number > 1 ? xprintf(IMAGE_PREFIX "%u-%u.so", history->id.pid, number)
                                 : xprintf(IMAGE_PREFIX "%u.so", history->id.pid);
        image->path = xprintf("%s/%s", set->path, image->name);
    }
    image->history = history;
    image->end = IMAGE_TEXT_START;
    /* It goes into the recording before the content is known, so it cannot be a hash of that. */
    must_have(getrandom(&image->id, sizeof(image->id), 0) < 0 ? NULL : image);
    HASH_ADD_PTR(set->images, history, image);
    return image;
}

static bool may_have_outline(const struct symbol *symbol)
{
    return symbol_has_debug_data(symbol) || symbol_detail_find(symbol, DETAIL_INLINES).left;
}

/* Code that has no sample needs no debug data. */
static uint64_t find_or_add_place(struct image *image, const struct range *range, bool sampled)
{
    struct slot fresh = {.offset = image->end}, *slot;

    fresh.key.symbol = range->symbol;
    fresh.key.size = range->size;
    HASH_FIND(hh, image->slots, &fresh.key, sizeof(fresh.key), slot);
    if (!slot) {
        const struct symbol *symbol = range->symbol;
        struct record place = range_as_record(range);

        slot = memcpy(xmalloc(sizeof(fresh)), &fresh, sizeof(fresh));
        HASH_ADD(hh, image->slots, key, sizeof(slot->key), slot);
        place.start = slot->offset;
        place.symbol = sampled || !symbol_has_debug_data(symbol)
                           ? symbol_ref(place.symbol)
                           : symbol_new(&(struct symbol_parts){symbol->class, symbol->name,
                                                               .name_length = symbol->name_length});
        table_apply(&image->places, &place);
        image->end +=
            roundup((uint64_t)range->size << may_have_outline(place.symbol), IMAGE_ALIGNMENT);
        symbol_unref(place.symbol);
    }
    return slot->offset;
}

const struct image *image_set_place(struct image_set *set, const struct process_history *history,
                                    const struct range *range, uint64_t *ret_offset)
{
    struct image *image = find_image(set, history) ?: add_image(set, history);
    uint64_t end = image->end;

    *ret_offset = find_or_add_place(image, range, true);
    if (*ret_offset == end)
        VECTOR_PUSH(&set->code, (struct code_request){history, *range, end});
    return image;
}

const struct image *image_set_place_scope(struct image_set *set,
                                          const struct process_history *history,
                                          const struct source_scope *scope, uint64_t *ret_offset)
{
    struct image *image = find_image(set, history) ?: add_image(set, history);

    *ret_offset = stand_ins_place(&image->stand_ins, scope, &image->end);
    return image;
}

/*
 * The code that an address was in when a copy was read, if the copy's call of it can be believed.
 */
static const struct range *find_target(const struct process_history *history, uint64_t address,
                                       uint64_t time)
{
    const struct range *range = table_find(&history->table, address);
    const struct runtime *runtime = range ? runtime_find(range->symbol->class->runtime) : NULL;

    if (!range || range->time > time || range->flags & RECORD_FREED)
        return NULL;
    return runtime && runtime->is_placeholder && runtime->is_placeholder(range->symbol) ? NULL
                                                                                        : range;
}

/*
 * Functions lie elsewhere in the image than in the process, so each call would seem to go to a
 * wrong one. It is pointed to its target's place, which is left empty if that had no sample.
 */
static void point_to_targets(struct filling *filling, struct image *image,
                             const struct code_request *request, struct machine_code *code,
                             uint64_t time)
{
    AUTO_VECTOR reference_list references = {};

    arch_outward_references(code, &references);
    VECTOR_FOREACH (reference, &references) {
        const struct range *target = find_target(request->history, reference->target, time);
        uint64_t place =
            target ? find_or_add_place(image, target, false) + (reference->target - target->start)
                   : find_or_add_place(
                         image, &(struct range){.symbol = filling->unknown, .size = 1}, false);

        arch_move_reference(code, reference, place - request->place + code->address);
    }
}

/* One at a time, since a recording can have more processes than we can have descriptors. */
static int open_image(struct filling *filling, struct image *image)
{
    if (filling->open != image) {
        if (filling->open)
            close_fd(&filling->open->fd);
        if (image)
            image->fd =
                openat(filling->directory, image->name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        filling->open = image;
    }
    return image && image->fd < 0 ? last_error() : 0;
}

static void on_code(const struct code_request *request, const struct code_piece *piece,
                    void *context)
{
    struct filling *filling = context;
    struct image *image = find_image(filling->set, request->history);
    AUTO_MACHINE_CODE struct machine_code code = {
        memcpy(xmalloc(piece->size), piece->bytes, piece->size), piece->size, piece->start};

    point_to_targets(filling, image, request, &code, piece->read);
    filling->error = filling->error ?: open_image(filling, image)
                         ?: write_all_at(image->fd, code.bytes, code.size, request->place);
}

/* perf finds a file by its id as CACHE/.build-id/xx/yyyy/elf, where yyyy has to be a link. */
static int link_id(int cache, const struct image *image, const char *target)
{
    char id[2 * sizeof(image->id) + 1];

    for (size_t i = 0; i < sizeof(image->id); i++)
        snprintf(id + 2 * i, 3, "%02x", image->id.bytes[i]);

    AUTO_CLOSE int ids = open_directory_at(cache, ".build-id", 0755);
    AUTO_CLOSE int bucket = ids < 0 ? ids : open_directory_at(ids, (char[]){id[0], id[1], 0}, 0755);
    AUTO_FREE char *name = xprintf("%s.d", id + 2);
    AUTO_CLOSE int entry = bucket < 0 ? bucket : open_directory_at(bucket, name, 0755);

    if (entry < 0)
        return entry;
    return symlinkat(target, entry, "elf") < 0 || symlinkat(name, bucket, id + 2) < 0 ? last_error()
                                                                                      : 0;
}

int image_set_write(struct image_set *set, int directory, const char *state_directory, bool split)
{
    struct filling filling = {set, directory, .unknown = mark_new(UNKNOWN_TARGET)};
    CLEANUP(code_store_free) struct code_store store = {state_directory};

    history_code_fetch(&store, &set->code, on_code, &filling);
    for (struct image *image = set->images; image && !filling.error; image = image->hh.next) {
        AUTO_FREE char *relative = xprintf("../../../%s", image->name);
        CLEANUP(record_list_free) record_list loads = {};
        CLEANUP(table_free) struct table compilations = {};

        compilations_of_history(image->history, set->stamp_offset, &loads);
        compilations_add_to_image(&loads, &compilations);
        stand_ins_add_places(&image->stand_ins, &image->places);
        filling.error = open_image(&filling, image)
                            ?: image_write(image->fd, &image->places, &compilations, &image->id, split, sources_decode)
                            ?: link_id(directory, image, relative);
    }
    open_image(&filling, NULL);
    symbol_unref(filling.unknown);
    return filling.error;
}

void image_set_register(const struct image_set *set)
{
    AUTO_FREE char *cache_path = xprintf("%s/.debug", getenv("HOME") ?: ".");
    struct stat ours, theirs;

    for (const struct image *image = set->images; image; image = image->hh.next) {
        AUTO_FREE char *mounts = xprintf("/proc/%u/ns/mnt", image->history->id.pid);

        if (stat(mounts, &theirs) < 0 || stat("/proc/self/ns/mnt", &ours) < 0 ||
            ours.st_ino == theirs.st_ino)
            continue;

        AUTO_CLOSE int cache = open_directory_at(AT_FDCWD, cache_path, 0755);
        int r = cache < 0 ? cache : link_id(cache, image, image->path);

        if (r < 0)
            log_error(r, "cannot add to %s: %m; while pid %u runs, use perf --buildid-dir %s",
                      cache_path, image->history->id.pid, set->path);
    }
}
