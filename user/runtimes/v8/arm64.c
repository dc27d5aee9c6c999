/* What V8 does in its own way on arm64. */
#include "runtimes/v8/v8.h"

#define ADDRESS_BITS 48
#define CODE_ALIGNMENT 32
#define GET_CODE "_ZN2v88internal25RegExpMacroAssemblerARM647GetCodeENS0_"

const struct v8_hook *v8_regexp_hook(void)
{
    static const struct v8_hook hook = {
        .name = "RegExpMacroAssemblerARM64::GetCode",
        .site = V8_REGEXP_ASSEMBLED,
        .symbols = {GET_CODE "6HandleINS0_6StringEEE",
                    GET_CODE "12DirectHandleINS0_6StringEEENS_4base5FlagsINS0_10RegExpFlagEiiEE"},
    };

    return &hook;
}

uint32_t v8_code_alignment(void)
{
    return CODE_ALIGNMENT;
}

bool v8_is_user_address(uint64_t address)
{
    return !(address >> ADDRESS_BITS);
}
