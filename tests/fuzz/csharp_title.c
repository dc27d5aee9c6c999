/* A .NET method's name, which reports respell as C#. */
#include "fuzz.h"
#include "runtimes/coreclr/title.h"
#include "symbols/symbol.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *name = must_have(strndup((const char *)data, size));
    AUTO_BUFFER struct buffer title = {};

    coreclr_spell_title(name, &title);
    REQUIRE(title.size <= SYMBOL_TEXT_MAX);
    REQUIRE(!title.size || !memchr(title.data, '\0', title.size));
    return 0;
}
