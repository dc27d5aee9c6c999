/* How `jitsym status` prints the daemon's answer, which `jitsym doctor` shares. */
#pragma once

#include "formats/control_protocol.h"

/* Prints what there is to say of one process of the daemon's status, a line for each thing. */
void status_print_remarks(const json_t *process, const char *indent);
