/* What the sampler needs to know of a V8, to find the functions of its interpreted frames. */
#pragma once

#include "bpf/runtimes/peek.h"

struct v8_guide {
    __u16 Map_instance_type, SharedFunctionInfo; /* an offset, and an instance type */
    __u16 JSFunction_shared, SharedFunctionInfo_script, SharedFunctionInfo_function_literal_id;
    __u16 Script_id, BytecodeArray_data;
};

/* The words below the frame pointer of Ignition, V8's interpreter. */
struct v8_interpreted_frame {
    __u64 bytecode_offset, bytecode_array, argument_count, function, context;
};

/* The ids of a SharedFunctionInfo's script, and of the function within that. 0 on failure. */
DECODER __u64 v8_identity(struct target *target, const struct v8_guide *guide, __u64 shared)
{
    const __u64 tag = 1;
    __u64 script, script_id;
    __u32 literal_id;

    if (PEEK(target, shared - tag + guide->SharedFunctionInfo_script, script) ||
        PEEK(target, shared - tag + guide->SharedFunctionInfo_function_literal_id, literal_id) ||
        PEEK(target, script - tag + guide->Script_id, script_id) || (__u32)script_id)
        return 0;
    return script_id | (literal_id + 1);
}
