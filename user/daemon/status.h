/* What `jitsym status` shows. docs/usage.md lists the fields. */
#pragma once

#include "formats/control_protocol.h"

json_t *status_describe(uid_t viewer);
