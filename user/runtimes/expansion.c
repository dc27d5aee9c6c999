#include "runtimes/expansion.h"

void expansion_add_interpreted(struct expansion *expansion)
{
    uint64_t key = expansion->physical->method_key;
    const struct range *method = key ? expansion->find(expansion, key) : NULL;

    if (method && method->symbol->class->kind == KIND_INTERPRETED)
        VECTOR_PUSH(expansion->frames, (struct frame){FRAME_INTERPRETED, .code = *method});
}
