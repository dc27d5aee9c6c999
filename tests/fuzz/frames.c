/* What a target gives for unwinding: machine code, or the call frame information of its JIT. */
#include "arch/frame_rule.h"
#include "binary/cfi.h"
#include "fuzz.h"

#define ADDRESS 0x10000
#define PLACES 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct machine_code code = {(uint8_t *)data, size, ADDRESS};
    struct stack_copy stack = {ADDRESS, {(const char *)data, size}};
    struct cfi *cfi = cfi_from_section(data, size);
    struct frame_rule rule;

    for (size_t offset = 0; offset < size; offset += size / PLACES + 1) {
        struct machine_frame frame = {{[REGISTER_SP] = ADDRESS, [REGISTER_FP] = ADDRESS + offset}};

        for (enum frame_path path = PATH_TO_RETURN; path <= PATH_FROM_ENTRY; path++)
            if (frame_rule_find(&code, ADDRESS, ADDRESS + offset, path, &rule))
                origin_value(&rule.registers[REGISTER_PC], &frame, &stack);
        cfi_step(cfi, offset, &stack, &frame);
    }
    cfi_free(cfi);
    return 0;
}
