/* Names in narrow places. */
#pragma once

#include "base/memory.h"

/* Where a method's name has its class: a narrow label has no room for a result type or package. */
size_t label_start(const char *name);
