/* What V8 does in its own way on x86-64. */
#include "runtimes/v8/v8.h"

#define GET_CODE "_ZN2v88internal23RegExpMacroAssemblerX647GetCode"

const struct v8_architecture v8_architecture = {
    .regexp_hook = {.name = "RegExpMacroAssemblerX64::GetCode",
                    .site = V8_REGEXP_ASSEMBLED,
                    .symbols = {GET_CODE V8_GET_CODE_EARLIER, GET_CODE V8_GET_CODE_LATER}},
    .code_alignment = 64,
    .address_bits = 47,
};
