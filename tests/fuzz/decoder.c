/*
 * One runtime's rundown and decoder, on a real and stopped process. The input says which reads of
 * that process to falsify, and then gives events. The environment names the runtime, the process,
 * its file and where that is mapped.
 */
#include <fcntl.h>

#include "base/clock.h"
#include "fuzz.h"
#include "runtimes/runtime.h"

#define LIES_MAX 16UL
#define READS_MAX 200000 /* in place of the daemon's deadline */

enum lie_kind {
    LIE_VALUE,
    LIE_SUM,
    LIE_SELF,    /* a pointer to what is being read */
    LIE_EARLIER, /* or to what was read before: a cycle */
    LIE_FAILURE,
    LIE_KINDS
};

static struct lie {
    uint32_t read;
    uint16_t offset, kind;
    uint64_t value;
} lies[LIES_MAX];

static size_t lie_count, reads, honest_reads;
static uint64_t addresses[64], bias;
static struct target target;
static struct build *build;
static pid_t pid;

/* The linker's --wrap gives these their names. */
int real_read(int fd, void *data, size_t size, uint64_t offset) __asm__("__real_read_all_at");
int wrap_read(int fd, void *data, size_t size, uint64_t offset) __asm__("__wrap_read_all_at");

static void tell(const struct lie *lie, char *data, size_t size, uint64_t address)
{
    size_t at = lie->offset * sizeof(uint32_t) % size, width = MIN(size - at, sizeof(uint64_t));
    uint64_t word = 0;

    memcpy(&word, data + at, width);

    uint64_t words[LIE_KINDS] = {lie->value, word + (uint64_t)(int8_t)lie->value, address + at,
                                 addresses[lie->value % ARRAY_SIZE(addresses)]};

    memcpy(data + at, &words[lie->kind % LIE_KINDS], width);
}

int wrap_read(int fd, void *data, size_t size, uint64_t offset)
{
    int r = real_read(fd, data, size, offset);

    if (!target.opened || fd != target.memory)
        return r;
    for (const struct lie *lie = lies; r == 0 && size && lie < lies + lie_count; lie++) {
        if (lie->read % (honest_reads + 1) != reads)
            continue;
        tell(lie, data, size, offset);
        r = lie->kind % LIE_KINDS == LIE_FAILURE ? -EIO : 0;
    }
    addresses[reads % ARRAY_SIZE(addresses)] = offset;
    if (++reads > honest_reads + READS_MAX)
        target.error = -ETIMEDOUT;
    return r;
}

/* The payload has exactly its size, so that the sanitizer sees any read past it. */
static void send_event(struct cursor *input, struct instance *instance, struct sink *sink)
{
    uint16_t site = fuzz_take(input, 1) % SITES_MAX;
    size_t size = fuzz_take(input, 2) % (EVENT_PAYLOAD_MAX + 1), given = fuzz_take(input, 2);
    AUTO_FREE struct event *event = must_have(calloc(1, sizeof(*event) + size));

    given = MIN(MIN(given, size), input->left);
    *event = (struct event){.bias = bias, .size = size, .time = ++sink->time};
    event->site = build->sites.items[site % build->sites.count].tag;
    if (given)
        memcpy(event->payload, cursor_take(input, given), given);
    build->runtime->decode(instance, event, sink);
}

/* Returns how many records came of it. */
static size_t play(struct cursor input, bool run_down)
{
    struct instance instance = {build, bias, &target};
    struct sink sink = {.bytes_max = 64 * MIB, .debug_bytes_max = 32 * MIB};

    target = (struct target){.id.pid = pid, .deadline = NEVER};
    reads = 0;
    if (run_down && build->runtime->rundown)
        build->runtime->rundown(&instance, &sink);
    if (run_down && build->runtime->rundown_detail)
        build->runtime->rundown_detail(&instance, &sink);
    while (input.left && !input.failed)
        send_event(&input, &instance, &sink);
    if (instance.state)
        build->runtime->release(&instance);
    target_close(&target);

    size_t count = sink.records.count;

    record_list_free(&sink.records);
    return count;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const struct runtime *runtime = must_have((void *)runtime_find(must_have(getenv("RUNTIME"))));
    AUTO_CLOSE int fd = open(must_have(getenv("FILE")), O_RDONLY | O_CLOEXEC);
    AUTO(elf_file_free) struct elf_file *file = NULL;
    AUTO_VECTOR build_list builds = {};
    struct reason reason;
    size_t count;

    REQUIRE(elf_file_open(fd, &file, &reason) == 0);
    builds_inspect(&runtime, 1, file, &builds);
    REQUIRE(builds.count == 1 && builds.items[0]->sites.count);
    build = builds.items[0];
    pid = (pid_t)strtol(must_have(getenv("PID")), NULL, 10);
    bias =
        strtoull(must_have(getenv("START")), NULL, 16) - elf_file_segments(file, &count)->p_vaddr;
    REQUIRE(play((struct cursor){}, true) || !runtime->rundown);
    honest_reads = reads;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = {(const char *)data, size};
    size_t wanted = fuzz_take(&input, 1) % (2 * LIES_MAX);

    for (lie_count = 0; wanted < LIES_MAX && lie_count < wanted && input.left >= sizeof(*lies);)
        memcpy(&lies[lie_count++], cursor_take(&input, sizeof(*lies)), sizeof(*lies));
    play(input, lie_count);
    return 0;
}
