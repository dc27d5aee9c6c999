/* From the copy of an executor to its symbol: name, micro-ops, lines and shape. */
#include <jansson.h>

#include "base/text.h"
#include "runtimes/cpython/cpython.h"
#include "symbols/symbol_detail.h"

DEFINE_CLEANUP(json_t *, json_decref)

static const struct code_class trace_class = {"cpython", "trace", KIND_TRACE};
static const struct code_class side_class = {"cpython", "side-exit", KIND_TRACE};

/* What is worked out for one micro-op. */
struct step {
    const char *name;
    uint32_t offset, size;
    uint8_t code;   /* which of the copy's code objects it runs in, from 1; 0 if unknown */
    uint16_t index; /* of its instruction; 0 if unknown */
    uint16_t call;  /* the micro-op that pushed its frame, from 1; 0 if that was there before */
    uint32_t scope; /* its number in the debug data, once it has one */
    int exit;       /* the executor's exit that it is, or CPYTHON_UNKNOWN */
};

struct trace {
    const struct cpython_copy *copy;
    const struct cpython_uop *uops;
    struct step *steps;
    size_t count, body; /* the body is followed by the exits, deopts and errors that it jumps to */
    char *files[CPYTHON_CODES_MAX];
};

static void trace_free(struct trace *trace)
{
    free(trace->steps);
    for (size_t i = 0; i < ARRAY_SIZE(trace->files); i++)
        free(trace->files[i]);
}

static uint32_t line_at(const struct cpython_copy *copy, size_t code, uint32_t index)
{
    return cpython_line(cpython_text_of(copy, copy->codes[code].linetable),
                        copy->codes[code].first_line, index);
}

/* Stencils are laid end to end. Leaves no steps unless all are known and fit. */
static void lay_out(struct trace *trace, const struct stencils *stencils)
{
    const struct cpython_header *header = &trace->copy->header;
    uint64_t offset = header->body - header->start;
    int exits = 0;

    trace->steps = must_have(calloc(header->uops + 1, sizeof(*trace->steps)));
    trace->body = header->uops;
    for (size_t i = 0; i < header->uops; i++) {
        const struct cpython_uop *uop = &trace->uops[i];

        if (uop->opcode >= stencils->count ||
            (uop->jumps && MAX(uop->jump, uop->error) >= header->uops))
            return;

        const struct stencil *stencil = &stencils->items[uop->opcode];
        bool exit =
            text_equal(stencil->name, "_EXIT_TRACE") || text_equal(stencil->name, "_DYNAMIC_EXIT");

        trace->steps[i] = (struct step){stencil->name, offset, stencil->size,
                                        .exit = exit ? exits++ : CPYTHON_UNKNOWN};
        offset += stencil->size;
        if (!stencil->name[0] || offset > header->size)
            return;
        if (uop->jumps && uop->jump > i)
            trace->body = MIN(trace->body, uop->jump);
        if (uop->jumps && uop->error > i)
            trace->body = MIN(trace->body, uop->error);
    }
    if (exits <= (int)header->exits)
        trace->count = header->uops;
}

static bool changes_frame(const char *name)
{
    return text_equal(name, "_PUSH_FRAME") || text_equal(name, "_POP_FRAME") ||
           text_equal(name, "_RETURN_VALUE") || text_equal(name, "_RETURN_GENERATOR") ||
           text_equal(name, "_YIELD_VALUE");
}

/* Between two changes of frame, any micro-op that sets the instruction pointer tells the code. */
static void find_codes(struct trace *trace)
{
    uint8_t code = trace->copy->origin.offset == CPYTHON_UNKNOWN ? 0 : 1;
    uint16_t call = 0;

    for (size_t i = 0, first = 0; i < trace->body; i++) {
        const char *name = trace->steps[i].name;
        uint8_t told = trace->uops[i].code <= trace->copy->code_count ? trace->uops[i].code : 0;
        bool calls = text_equal(name, "_PUSH_FRAME");

        if (told && !calls)
            code = told;
        if (!changes_frame(name) && i + 1 < trace->body)
            continue;
        for (; first <= i; first++) {
            trace->steps[first].code = code;
            trace->steps[first].call = call;
        }
        code = calls ? told : call ? trace->steps[call - 1].code : 0;
        call = calls ? i + 1 : call ? trace->steps[call - 1].call : 0;
    }
}

/* A micro-op that jumps has no room for its instruction's index; its error or deopt has that. */
static uint16_t own_index(const struct trace *trace, size_t i)
{
    const struct cpython_uop *uop = &trace->uops[i];

    if (!uop->jumps)
        return uop->error || trace->steps[i].exit >= 0 ? 0 : uop->target;
    if (uop->error)
        return trace->uops[uop->error].target;
    return text_equal(trace->steps[uop->jump].name, "_DEOPT") ? trace->uops[uop->jump].target : 0;
}

/*
 * Gives each micro-op a bytecode instruction. A guard without one takes that of the micro-op after
 * it, which it guards. A branch takes that of the one before, which is its condition.
 */
static void find_instructions(struct trace *trace)
{
    struct step *steps = trace->steps;

    for (size_t i = trace->body; i--;) {
        steps[i].index = own_index(trace, i);
        if (!steps[i].index && i + 1 < trace->body && !changes_frame(steps[i].name) &&
            !strstr(steps[i].name, "_POP"))
            steps[i].index = steps[i + 1].index;
    }
    for (size_t i = 0; i < trace->body; i++) {
        const struct cpython_uop *uop = &trace->uops[i];
        const uint16_t targets[] = {uop->jump, uop->error};

        if (!steps[i].index && i && !changes_frame(steps[i - 1].name))
            steps[i].index = steps[i - 1].index;
        for (size_t k = 0; uop->jumps && k < ARRAY_SIZE(targets); k++) {
            if (targets[k] >= trace->body && !steps[targets[k]].code) {
                steps[targets[k]].code = steps[i].code;
                steps[targets[k]].call = steps[i].call;
                steps[targets[k]].index = steps[i].index;
            }
        }
    }
}

static uint32_t line_of(const struct trace *trace, const struct step *step)
{
    return step->code && step->index ? line_at(trace->copy, step->code - 1, step->index) : 0;
}

static void add_spans(const struct trace *trace, struct buffer *details)
{
    AUTO_VECTOR span_list parts = {}, lines = {};
    struct span *last = NULL;

    for (size_t i = 0; i < trace->count; i++) {
        const struct step *step = &trace->steps[i];
        uint32_t line = line_of(trace, step);
        const char *file = step->code > 1 ? trace->files[step->code - 1] : NULL;

        if (!step->size)
            continue;
        VECTOR_PUSH(&parts, (struct span){step->offset, step->size, i, step->name});
        if (last && last->number == line && last->text == file)
            last->size += step->size;
        else
            last = line ? VECTOR_PUSH(&lines, (struct span){step->offset, step->size, line, file})
                        : NULL;
    }
    symbol_detail_add_spans(details, DETAIL_PARTS, &parts);
    symbol_detail_add_spans(details, DETAIL_LINES, &lines);
}

static char *spell_function(const struct trace *trace, size_t code)
{
    return cpython_spell_function(trace->copy, &trace->copy->codes[code], trace->files[code]);
}

static void add_functions(const struct trace *trace, struct buffer *data)
{
    AUTO_BUFFER struct buffer texts = {};

    for (size_t i = 0; i < ARRAY_SIZE(trace->files) && trace->files[i]; i++) {
        AUTO_FREE char *name = spell_function(trace, i);

        buffer_add(&texts, name, strlen(name) + 1);
        buffer_add(&texts, trace->files[i], strlen(trace->files[i]) + 1);
    }
    BUFFER_ADD(&texts, "py::" UNKNOWN_FUNCTION "\0");
    buffer_add_block(data, texts.data, texts.size);
}

/*
 * In the form of calls.h. Code that the trace returns to is not shown as the caller of what came
 * before, since only a guard after the return finds out whether it was.
 */
static void add_calls(struct trace *trace, struct buffer *details)
{
    AUTO_BUFFER struct buffer data = {}, scopes = {}, spans = {};
    uint32_t count = 0, last[3] = {};
    bool leaves_function = false;

    for (size_t i = 0; i < trace->count; i++) {
        struct step *step = &trace->steps[i];
        const uint32_t scope[] = {step->call ? trace->steps[step->call - 1].scope : 0,
                                  step->code ? step->code - 1U : trace->copy->code_count,
                                  line_of(trace, step)};

        if (i >= trace->body && !step->code)
            continue;
        if (!count || memcmp(scope, last, sizeof(last)) != 0) {
            for (size_t k = 0; k < ARRAY_SIZE(scope); k++)
                buffer_add_varint(&scopes, last[k] = scope[k]);
            count++;
        }
        buffer_add_varint(&spans, step->offset);
        buffer_add_varint(&spans, step->size);
        buffer_add_varint(&spans, step->scope = count);
        leaves_function |= step->code != 1 || step->call;
    }
    if (!leaves_function)
        return;
    add_functions(trace, &data);
    buffer_add_block(&data, scopes.data, scopes.size);
    buffer_add(&data, spans.data, spans.size);
    symbol_detail_add(details, DETAIL_DEBUG_DATA, data.data, data.size);
}

static json_t *known(int64_t number)
{
    return number < 0 ? json_null() : json_integer(number);
}

static void add_facts(const struct trace *trace, struct buffer *details)
{
    const struct cpython_copy *copy = trace->copy;
    const struct cpython_origin *origin = &copy->origin;
    json_t *uops = json_array(), *guards = json_array(), *exits = json_array();
    json_t *parent =
        !copy->parent_start
            ? json_null()
            : json_pack("{so so so}", "id", json_sprintf("%08x", copy->parent_id), "start",
                        json_sprintf("%#llx", copy->parent_start), "exit", known(origin->exit));

    for (size_t i = 0; i < copy->header.exits; i++)
        json_array_append_new(
            exits,
            json_pack("{sI}", "target", (json_int_t)CODE_UNIT * cpython_exits(copy)[i].target));
    for (size_t i = 0; i < trace->count; i++) {
        const struct cpython_uop *uop = &trace->uops[i];

        json_array_append_new(uops, json_string(trace->steps[i].name));
        if (trace->steps[i].exit >= 0)
            json_object_set_new(json_array_get(exits, trace->steps[i].exit), "uop",
                                known((int64_t)i));
        if (uop->jumps && uop->jump > i)
            json_array_append_new(guards, json_pack("{si si so}", "uop", (int)i, "to", uop->jump,
                                                    "exit", known(trace->steps[uop->jump].exit)));
    }

    AUTO(json_decref)
    json_t *facts =
        json_pack("{so so so so so so so so}", "id", json_sprintf("%08x", copy->id), "executor",
                  json_sprintf("%#llx", origin->executor), "code",
                  json_sprintf("%#llx", origin->code), "offset", known(CODE_UNIT * origin->offset),
                  "parent", parent, "exits", exits, "guards", guards, "uops", uops);
    AUTO_FREE char *text = must_have(json_dumps(facts, JSON_COMPACT));

    symbol_detail_add(details, DETAIL_FACTS, text, strlen(text));
}

static char *spell(const struct trace *trace, uint32_t line)
{
    const struct cpython_copy *copy = trace->copy;
    AUTO_FREE char *function = spell_function(trace, 0);
    AUTO_FREE char *descent =
        !copy->parent_start     ? xstrdup("")
        : copy->origin.exit < 0 ? xprintf(", an exit of #%08x", copy->parent_id)
                                : xprintf(", exit %d of #%08x", copy->origin.exit, copy->parent_id);

    return xprintf("%s:%u [#%08x%s]", function, line, copy->id, descent);
}

/* Without the line and what follows, it is the name that `-X perf` gives the function. */
void cpython_spell_method(const struct symbol *symbol, struct buffer *name)
{
    const char *colon = strrchr(symbol->name, ':');

    buffer_add(name, symbol->name,
               colon && symbol->class->kind == KIND_TRACE ? (size_t)(colon - symbol->name)
                                                          : symbol->name_length);
}

void cpython_load(struct instance *instance, const struct cpython_copy *copy, struct sink *sink,
                  uint64_t *ret_exit_codes)
{
    const struct cpython_header *header = &copy->header;
    CLEANUP(trace_free) struct trace trace = {copy, cpython_uops(copy)};
    AUTO_BUFFER struct buffer details = {};

    if (copy->failed || !copy->code_count || copy->code_count > CPYTHON_CODES_MAX ||
        header->uops * sizeof(struct cpython_uop) + header->exits * sizeof(struct cpython_exit) >
            copy->used) {
        sink_skip(sink, header->start, header->size);
        return;
    }
    for (size_t i = 0; i < copy->code_count; i++)
        trace.files[i] = cpython_utf8(cpython_text_of(copy, copy->codes[i].filename),
                                      copy->codes[i].filename.width);
    if (instance->build->data)
        lay_out(&trace, instance->build->data);
    if (trace.count) {
        find_codes(&trace);
        find_instructions(&trace);
    }
    for (const struct step *step = trace.steps; ret_exit_codes && step < trace.steps + trace.count;
         step++)
        if (step->code && text_equal(step->name, "_EXIT_TRACE"))
            ret_exit_codes[step->exit] = copy->codes[step->code - 1].address;
    cpython_describe_frame((const void *)instance->build->layout, header, &details);
    cpython_load_stubs(instance, copy, &details, sink);
    add_spans(&trace, &details);
    add_calls(&trace, &details);
    add_facts(&trace, &details);

    uint32_t line = line_at(copy, 0, copy->origin.offset) ?: (uint32_t)copy->codes[0].first_line;
    AUTO_FREE char *name = spell(&trace, line);

    sink_load(sink, header->start, header->size,
              &(struct symbol_parts){copy->parent_start ? &side_class : &trace_class, name,
                                     trace.files[0], strlen(name), strlen(trace.files[0]),
                                     .line = line, .details = details.data,
                                     .details_size = details.size});
}
