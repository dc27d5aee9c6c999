/* The server of the control socket. Anyone may connect, and sees only their own processes. */
#pragma once

#include "daemon/control/daemon_view.h"
#include "formats/control_protocol.h"

struct control_server {
    const struct daemon_view *daemon;
    struct sockaddr_un address;
    int fd;
    struct io_watch listener;
    struct timer pause;
    LIST_HEAD(, client) clients;
};

int control_server_start(struct control_server *server, const struct daemon_view *daemon);
/* Removes the socket. */
void control_server_stop(struct control_server *server);
