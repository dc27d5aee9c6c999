/* Descriptors that the service manager keeps from one run of the daemon to the next. */
#pragma once

#include "base/memory.h"

/* Until this is called, and without a service manager, the store is empty and keeps nothing. */
void fd_store_start(void);
bool fd_store_is_used(void);

/* Several descriptors may share a name, which has no colon. These two are safe from any thread. */
void fd_store_add(const char *name, int fd);
void fd_store_remove(const char *name);

/* The name of an inherited descriptor that begins so and is not yet taken, or NULL. */
const char *fd_store_find(const char *prefix);
/* Hands over an inherited descriptor, which stays in the store; or -ENOENT. */
int fd_store_take(const char *name);
