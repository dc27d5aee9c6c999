/* Reads a module's image from one of the places that may have it. */
#pragma once

#include "runtimes/coreclr/coreclr.h"

/* In the order in which they are tried. */
enum image_origin {
    FROM_COPY,   /* that BPF sent */
    FROM_MEMORY, /* of the target */
    FROM_FILE,   /* the very one that it had mapped, for when the module or the process is gone */
    ORIGINS
};

struct module_reader {
    struct image_source source;
    struct clr *clr;
    const struct module *module;
    enum image_origin origin;
    int fd;
};

bool module_is_loaded(struct clr *clr, struct coreclr_module_id id);

/* False if that origin does not have the image. The reader has to be closed in either case. */
bool module_reader_open(struct module_reader *reader, struct clr *clr, const struct module *module,
                        enum image_origin origin);
/* Whether the module is still loaded, so that what was read from memory was its image. */
bool module_reader_held(struct module_reader *reader);
void module_reader_close(struct module_reader *reader);
