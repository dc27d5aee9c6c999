/* What `jitsym status` shows to one user. docs/usage.md lists the fields. */
#pragma once

#include "daemon/control/daemon_view.h"
#include "formats/control_protocol.h"

json_t *status_describe(const struct daemon_view *daemon, uid_t viewer);
