#include "formats/control_protocol.h"

#include "base/text.h"

json_t *protocol_text(const char *text)
{
    char clean[PATH_MAX];

    text_clean(clean, sizeof(clean), text, strlen(text));
    return json_string(clean);
}
