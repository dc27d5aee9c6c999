/* A file of its own, since libiberty's header declares an xmalloc() that clashes with ours. */
#include "binary/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

char *demangle(const char *name)
{
    return cplus_demangle(name, DMGL_AUTO);
}
