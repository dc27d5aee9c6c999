/* Turns the events of mono.bpf.c into records. */
#include "runtimes/mono/mono.h"

/*
 * Reads the name that BPF could not, if the code is still the same. BPF cannot fault a page in, and
 * a name may lie in a part of an assembly that is untouched.
 */
static void load_late(struct instance *instance, const struct mono_code *seen, struct sink *sink)
{
    const struct mono_layout *layout = mono_layout_of(instance->build);
    AUTO_FREE struct mono_code *code = xmalloc(sizeof(*code));
    struct target *target = instance->target;
    int r =
        seen->kind == MONO_INTERPRETED
            ? mono_read_interpreted(target, layout, seen->source, code)
            : mono_read_compiled(target, layout, instance->bias, seen->domain, seen->source, code);
    bool same = r > 0 && code->method == seen->method && code->start == seen->start &&
                code->size == seen->size;

    if (same)
        mono_read_name(target, code);
    mono_load(instance, same ? code : seen, sink);
}

void mono_decode(struct instance *instance, const struct event *event, struct sink *sink)
{
    const struct mono_code *code = (const void *)event->payload;

    if (event->size < MONO_CODE_HEAD || event->size != MONO_CODE_HEAD + code->data_size ||
        code->rules_size > code->data_size || code->kind >= MONO_KINDS) {
        sink_skip(sink, 0, 0);
    } else if (event->site == MONO_DOMAIN_FREED) {
        mono_domains_unload(instance, code->domain, sink);
    } else if (event->site == MONO_REMOVED) {
        mono_domains_remove(instance, code);
        sink_unload(sink, code->start, code->size);
    } else {
        (code->named ? mono_load : load_late)(instance, code, sink);
    }
}
