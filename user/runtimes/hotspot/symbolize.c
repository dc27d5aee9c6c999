/* Names a frame of the interpreter by its method, and places it at its bytecode. */
#include "base/text.h"
#include "runtimes/hotspot/hotspot.h"
#include "symbols/symbol_detail.h"

struct hotspot_bytecode hotspot_bytecode_of(const struct symbol *method)
{
    struct hotspot_bytecode bytecode = {};

    symbol_detail_read(method, DETAIL_FRAME, &bytecode, sizeof(bytecode));
    return bytecode.size <= UINT16_MAX ? bytecode : (struct hotspot_bytecode){};
}

void hotspot_symbolize(struct expansion *expansion)
{
    const struct range *code = expansion->code;

    if (!code || code->symbol->class->kind != KIND_STUB ||
        !text_equal(code->symbol->name, "Interpreter"))
        return;
    expansion_add_interpreted(expansion);
    if (expansion->frames->count == 0) {
        VECTOR_PUSH(expansion->frames,
                    (struct frame){FRAME_STUB, .code = *code,
                                   .offset = expansion->physical->address - code->start,
                                   .hides_method = true});
        return;
    }

    struct frame *frame = expansion->frames->items;
    struct hotspot_bytecode bytecode = hotspot_bytecode_of(frame->code.symbol);
    uint64_t bci = expansion->physical->bytecode - bytecode.start;

    /* Its range begins one byte early, to have an offset for a bytecode that is not known. */
    if (bytecode.size) {
        frame->code.start = bytecode.start - 1;
        frame->code.size = bytecode.size + 1;
        frame->offset = bci < bytecode.size ? bci + 1 : 0;
    }
}
