#include "runtimes/php/php.h"

#include "runtimes/php/php.skel.h"

static void decode_trace(struct instance *instance, struct php_change *change, struct sink *sink)
{
    struct php_trace *trace = &change->trace;
    struct php_function *function = &trace->function;

    if (trace->start < change->start || trace->start > change->end ||
        trace->size > change->end - trace->start) {
        sink_skip(sink, change->start, change->end - change->start);
        return;
    }
    function->class_name[PHP_TEXT_MAX - 1] = function->name[PHP_TEXT_MAX - 1] =
        function->file[PHP_TEXT_MAX - 1] = '\0';
    php_load_exits(instance, change->start, trace->start, sink);
    php_load_trace(instance, trace, sink);
    php_load_exits(instance, trace->start + trace->size, change->end, sink);
}

static void decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    struct php_change change = {};

    memcpy(&change, event->payload, MIN(event->size, sizeof(change)));
    if (event->size !=
            (change.kind == PHP_TRACE ? sizeof(change) : offsetof(struct php_change, trace)) ||
        change.start >= change.end) {
        sink_skip(sink, 0, 0);
        return;
    }
    php_find_shared(instance);
    if (change.kind == PHP_TRACE)
        decode_trace(instance, &change, sink);
    else if (change.kind == PHP_EXITS)
        php_load_exits(instance, change.start, change.end, sink);
    else if (change.kind == PHP_RESTARTED)
        sink_unload(sink, change.start, change.end - change.start);
    else /* A rundown in the midst of this change took it for a part of the function before. */
        sink_withdraw(sink, change.start, change.end - change.start);
}

static void release(struct instance *instance)
{
    free(instance->state);
}

const struct runtime php_runtime = {
    .name = "php",
    .aliases = "opcache",
    .bpf_object = php_bpf__elf_bytes,
    .inspect = php_inspect,
    .has_code = php_is_under_way,
    .moves_itself = true,
    .decode = decode,
    .rundown = php_rundown,
    .shares_code = true,
    .release = release,
    .unwind = php_unwind,
    .spell_method = php_spell_method,
};
