/*
 * V8 knows a function's position only as a count of characters. Unless it is asked to, it does not
 * work out where a script's lines begin, so the source is read here, once for each script.
 */
#include "runtimes/v8/v8.h"

#define SLOTS 4096
#define SOURCE_CHARS_MAX (256 * MIB)
#define LINES_MAX (4 * MIB) /* of one script, and of all that are remembered of a process */
#define CHARS_AT_ONCE (32 * KIB)
#define MOVES_MAX 4
#define LINE_SEPARATOR 0x2028
#define PARAGRAPH_SEPARATOR 0x2029

struct script_lines {
    uint64_t object, isolate; /* ids repeat across isolates; either of these tells them apart */
    uint32_t id, length;
    VECTOR(uint32_t) starts; /* of all lines but the first */
};

struct v8_lines {
    size_t count;
    struct script_lines *slots[SLOTS];
};

struct scan {
    struct script_lines *lines;
    uint32_t position;
    uint16_t previous;
};

static void script_lines_free(struct script_lines *lines)
{
    free(lines->starts.items);
    free(lines);
}

DEFINE_CLEANUP(struct script_lines *, script_lines_free)

static void clear_slot(struct v8_lines *cache, size_t slot)
{
    AUTO(script_lines_free) struct script_lines *lines = TAKE(cache->slots[slot]);

    cache->count -= lines ? lines->starts.count : 0;
}

void v8_lines_forget(struct v8_lines *cache, uint64_t isolate)
{
    for (size_t slot = 0; cache && slot < SLOTS; slot++)
        if (cache->slots[slot] && cache->slots[slot]->isolate == isolate)
            clear_slot(cache, slot);
}

void v8_lines_free(struct v8_lines *cache)
{
    for (size_t slot = 0; cache && slot < SLOTS; slot++)
        clear_slot(cache, slot);
    free(cache);
}

static void scan_character(struct scan *scan, uint16_t character)
{
    __auto_type starts = &scan->lines->starts;

    scan->position++;
    if (character == '\n' && scan->previous == '\r')
        starts->items[starts->count - 1] = scan->position;
    else if (character == '\n' || character == '\r' || character == LINE_SEPARATOR ||
             character == PARAGRAPH_SEPARATOR)
        VECTOR_PUSH(starts, scan->position);
    scan->previous = character;
}

/* Nearly all sources have only line feeds, which the C library finds many times faster. */
static void scan_bytes(struct scan *scan, const uint8_t *bytes, size_t count)
{
    if (scan->previous == '\r' || memchr(bytes, '\r', count)) {
        for (size_t i = 0; i < count; i++)
            scan_character(scan, bytes[i]);
        return;
    }
    for (const uint8_t *at = bytes; (at = memchr(at, '\n', bytes + count - at));)
        VECTOR_PUSH(&scan->lines->starts, scan->position + (++at - bytes));
    scan->position += count;
}

static int scan_run(struct target *target, struct scan *scan, struct v8_run run)
{
    AUTO_FREE uint16_t *units = xmalloc(MIN(run.count, CHARS_AT_ONCE) * sizeof(*units));

    for (size_t done = 0; done < run.count; done += CHARS_AT_ONCE) {
        size_t count = MIN(run.count - done, CHARS_AT_ONCE);

        if (target_read(target, run.address + (done << run.wide), units, count << run.wide) < 0)
            return -EFAULT;
        for (size_t i = 0; run.wide && i < count; i++)
            scan_character(scan, units[i]);
        if (!run.wide)
            scan_bytes(scan, (const uint8_t *)units, count);
        if (scan->lines->starts.count > LINES_MAX)
            return -E2BIG;
    }
    return 0;
}

static int scan_source(const struct v8 *v8, uint64_t source, struct script_lines *lines)
{
    struct v8_string_walk walk = {};
    struct scan scan = {lines};
    struct v8_run run = {};
    int r = v8_string_push(&walk, source, 0, lines->length);

    lines->starts.count = 0;
    for (int step = 0; r == 0 && walk.depth && step < V8_STRING_STEPS; step++)
        r = v8_string_step(v8->target, v8->layout, &walk, &run) ?: scan_run(v8->target, &scan, run);
    return walk.depth ? -EFAULT : r;
}

/* The collector leaves an object's new address, untagged, in place of its map. */
static uint64_t follow_moves(struct target *target, uint64_t object)
{
    for (int i = 0; i < MOVES_MAX; i++) {
        uint64_t map = v8_field(target, object, 0);

        if (!map || v8_is_object(map))
            break;
        object = map + V8_HEAP_OBJECT_TAG;
    }
    return object;
}

/* The script's source string now; 0 if the script has gone, or has moved without a trace. */
static uint64_t find_source(const struct v8 *v8, struct script_lines *lines)
{
    struct v8_script script;

    lines->object = follow_moves(v8->target, lines->object);
    if (v8_read_script(v8->target, v8->layout, lines->object, &script) || script.id != lines->id ||
        script.length != lines->length)
        return 0;
    return v8_field(v8->target, lines->object, v8->layout->Script.source);
}

static struct script_lines *read_lines(const struct v8 *v8, const struct v8_names *names)
{
    AUTO(script_lines_free) struct script_lines *lines = NEW(struct script_lines);
    const struct v8_script *script = &names->script;

    *lines = (struct script_lines){script->object, names->isolate, script->id, script->length};
    for (int i = 0; i < MOVES_MAX && lines->length <= SOURCE_CHARS_MAX; i++) {
        uint64_t source = find_source(v8, lines);
        int r = source ? scan_source(v8, source, lines) : -EFAULT;

        target_refresh(v8->target);
        /* A source that moved while it was read may have been read as half of something else. */
        if (r == 0 && find_source(v8, lines) == source)
            return TAKE(lines);
        if (r == -E2BIG)
            return NULL;
    }

    /* The script is lost, but a source that cannot move may still be where the probe saw it. */
    __u64 sample[V8_SAMPLE_WORDS];

    lines->starts.count = 0;
    if (names->source.count && names->source.count <= SOURCE_CHARS_MAX &&
        scan_run(v8->target, &(struct scan){lines}, names->source) == 0 &&
        PEEK(v8->target, v8_sample_address(names), sample) == 0 &&
        !memcmp(sample, names->sample, sizeof(sample)))
        return TAKE(lines);
    return NULL;
}

static struct script_lines *scan_prefix(struct cursor text)
{
    struct scan scan = {NEW(struct script_lines)};

    for (uint16_t mark; (mark = v8_take_unit(&text, true)) != V8_TEXT_END;)
        for (int i = 0; i < mark >> 1 && !text.failed; i++)
            scan_character(&scan, v8_take_unit(&text, mark & 1));
    scan.lines->length = scan.position;
    return scan.lines;
}

static const struct script_lines *get_lines(const struct v8 *v8, const struct v8_names *names)
{
    struct v8_lines *cache = v8->state->lines = v8->state->lines ?: NEW(struct v8_lines);
    const struct v8_script *script = &names->script;
    size_t slot = v8_mix((uint64_t)script->id << 32 | script->length) % SLOTS;
    struct script_lines *lines = cache->slots[slot];

    if (lines && lines->id == script->id && lines->length == script->length &&
        (names->isolate ? lines->isolate == names->isolate : lines->object == script->object))
        return lines;
    lines = read_lines(v8, names);
    if (!lines)
        return NULL;
    clear_slot(cache, slot);
    for (size_t i = 1; cache->count + lines->starts.count > LINES_MAX; i++)
        clear_slot(cache, (slot + i) % SLOTS);
    cache->count += lines->starts.count;
    return cache->slots[slot] = lines;
}

/* Returns how many lines lie before the function's first. */
static uint32_t locate(const struct script_lines *lines, const struct v8_names *names,
                       int32_t *ret_line, int32_t *ret_column)
{
    uint32_t position = MAX(names->place.start, 0);
    uint32_t line = VECTOR_PARTITION(start, &lines->starts, *start <= position);
    uint32_t line_start =
        line ? lines->starts.items[line - 1] : -(uint32_t)names->script.column_offset;

    *ret_line = (int32_t)(line + names->script.line_offset + 1);
    *ret_column = (int32_t)(position - line_start + 1);
    return line;
}

bool v8_locate(const struct v8 *v8, const struct v8_names *names, struct cursor prefix,
               int32_t *ret_line, int32_t *ret_column)
{
    AUTO(script_lines_free)
    struct script_lines *sent = names->has_prefix ? scan_prefix(prefix) : NULL;
    const struct script_lines *lines = sent ?: get_lines(v8, names);

    if (!lines || names->place.start > (int64_t)lines->length)
        return false;
    locate(lines, names, ret_line, ret_column);
    return true;
}

bool v8_add_lines(const struct v8 *v8, const struct v8_names *names, struct buffer *data)
{
    const struct script_lines *lines = get_lines(v8, names);
    uint32_t start = MAX(names->place.start, 0), end = MAX(names->place.end, 0), last = start;
    AUTO_BUFFER struct buffer distances = {};
    int32_t line, column;

    if (!lines || start > end || end > lines->length)
        return false;
    for (size_t i = locate(lines, names, &line, &column);
         i < lines->starts.count && lines->starts.items[i] <= end; last = lines->starts.items[i++])
        buffer_add_varint(&distances, lines->starts.items[i] - last);

    const uint32_t numbers[] = {lines->length, start, line, column, end - start};

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        buffer_add_varint(data, numbers[i]);
    buffer_add_block(data, distances.data, distances.size);
    return true;
}
