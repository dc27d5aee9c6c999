#include "runtimes/sources.h"

#include "runtimes/runtime.h"
#include "symbols/symbol_detail.h"

void sources_decode(const struct range *code, struct source_table *ret)
{
    const struct symbol *symbol = code->symbol;
    const struct runtime *runtime = runtime_find(symbol->class->runtime);
    struct cursor data = symbol_detail_find(symbol, DETAIL_DEBUG_DATA);

    *ret = (struct source_table){code->size};
    if (data.left && runtime && runtime->decode_debug_data) {
        runtime->decode_debug_data(symbol, &data, ret);
        ret->failed |= data.failed;
    } else {
        source_table_add_details(ret, symbol);
    }
    if (ret->failed)
        source_table_free(ret);
}
