/* Follows the pointers from some code to what owns it. */
#include "runtimes/v8/v8.h"

bool v8_find_code(const struct v8 *v8, uint64_t address, struct v8_code *ret)
{
    uint64_t stream = address + V8_HEAP_OBJECT_TAG;
    uint64_t code = v8_field(v8->target, stream, v8->layout->InstructionStream.code);

    return v8_read_code(v8->target, v8->layout, code, ret) == 0 && ret->stream == stream &&
           v8_type(v8->target, v8->layout, stream) == v8->layout->type.InstructionStream;
}

uint64_t v8_function_of_optimized(const struct v8 *v8, const struct v8_code *code)
{
    const struct v8_layout *layout = v8->layout;
    uint64_t data = v8_field(v8->target, code->object, layout->Code.deoptimization_data);
    uint64_t length = v8_field(v8->target, data, layout->FixedArray.length) >> V8_SMI_SHIFT;

    /* Code that has been deoptimized is left with an empty array. */
    if (layout->FixedArray.data + length * V8_WORD <= layout->DeoptimizationData.shared_info)
        return 0;

    uint64_t shared = v8_field(v8->target, data, layout->DeoptimizationData.shared_info);

    return v8_type(v8->target, layout, shared) == layout->type.SharedFunctionInfo
               ? shared
               : v8_field(v8->target, shared, V8_WORD); /* from its wrapper */
}

uint64_t v8_bytecode_of(const struct v8 *v8, uint64_t shared)
{
    const struct v8_layout *layout = v8->layout;
    uint64_t data = v8_field(v8->target, shared, layout->SharedFunctionInfo.function_data);

    /* Sparkplug's code takes its place, and holds it. */
    if (v8_type(v8->target, layout, data) == layout->type.Code)
        data = v8_field(v8->target, data, layout->Code.deoptimization_data);
    return v8_type(v8->target, layout, data) == layout->debug.BytecodeArray ? data : 0;
}
