#include "base/text.h"
#include "runtimes/yjit/yjit.h"

#include "runtimes/yjit/yjit.skel.h"

static void spell_method(const struct symbol *symbol, struct buffer *name)
{
    buffer_add_text(name, text_after(symbol->name, YJIT_NAME_PREFIX) ?: "");
}

const struct runtime yjit_runtime = {
    .name = "yjit",
    .bpf_object = yjit_bpf__elf_bytes,
    .inspect = yjit_inspect,
    .starts_without_code = true,
    .decode = yjit_decode,
    .rundown = yjit_rundown,
    .release = yjit_release,
    .unwind = yjit_unwind,
    .spell_method = spell_method,
};
