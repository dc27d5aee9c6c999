/* Prometheus metrics over HTTP. They hold totals only, and nothing about any one process. */
#pragma once

#include "daemon/control/daemon_view.h"

struct metrics {
    struct MHD_Daemon *server;
    struct io_watch watch;
    struct timer timer;
};

/* Listens at the address of --metrics, if that was given. */
int metrics_start(struct metrics *metrics, const struct daemon_view *daemon);
