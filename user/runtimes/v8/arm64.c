/* What V8 does in its own way on arm64. */
#include "runtimes/v8/v8.h"

#define GET_CODE "_ZN2v88internal25RegExpMacroAssemblerARM647GetCode"

const struct v8_architecture v8_architecture = {
    .regexp_hook = {.name = "RegExpMacroAssemblerARM64::GetCode",
                    .site = V8_REGEXP_ASSEMBLED,
                    .symbols = {GET_CODE V8_GET_CODE_EARLIER, GET_CODE V8_GET_CODE_LATER}},
    .code_alignment = 32,
    .address_bits = 48,
};
