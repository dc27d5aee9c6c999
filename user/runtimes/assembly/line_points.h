/* What a method's table of lines says, whichever kind of file it came from. */
#pragma once

#include "base/buffer.h"

#define LINE_TABLE_SIZE_MAX (256 * KIB) /* of one method */
#define LINE_PATH_MAX (4 * KIB)

/* It holds from its offset in the method's IL up to the next point's. */
struct line_point {
    uint32_t il_offset;
    uint32_t document;     /* the number that the file of lines gives to a source file */
    uint32_t line, column; /* 0 for code that the compiler made up ("hidden") */
};

typedef VECTOR(struct line_point) line_point_list; /* by IL offset */
