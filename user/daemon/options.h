/* jitsymd's command line. */
#pragma once

#include <netdb.h>

#include "capture/inspect.h"

struct options {
    struct kernel_options kernel;
    path_list probe_under;
    const char *run_directory, *state_directory;
    const struct addrinfo *metrics; /* or NULL */
    const char *map_directory;
    bool maps, container_maps, polled, verbose;
    bool on_demand, always_detail;
    uint64_t quiet_time;
    uint64_t map_mode;
    uint64_t keep_age, keep_count, keep_size; /* for the maps of processes that have gone */
    uint64_t journal_size, code_size;
    uint64_t process_memory, total_memory; /* for symbols */
};

/* Exits for --help and --version, and with a message for anything wrong. */
void options_parse(int argc, char **argv, struct options *ret);
