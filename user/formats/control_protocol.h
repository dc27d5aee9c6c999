/*
 * The control socket. A client sends one line of JSON, and gets one back, which has "error" if the
 * request failed. Symbols follow their line as batches, each behind its size; a size of 0 ends
 * them.
 */
#pragma once

#include <jansson.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/log.h"

#define RUN_DIRECTORY "/run/jitsymd"
#define STATE_DIRECTORY "/var/lib/jitsymd"
#define REQUEST_SIZE_MAX (16 * KIB)

typedef uint32_t batch_size;

DEFINE_CLEANUP(json_t *, json_decref)

/* -ENAMETOOLONG if the directory's path leaves no room for the socket's name. */
static inline int protocol_address(const char *run_directory, struct sockaddr_un *ret)
{
    ret->sun_family = AF_UNIX;

    size_t length = snprintf(ret->sun_path, sizeof(ret->sun_path), "%s/control", run_directory);

    return length < sizeof(ret->sun_path) ? 0 : -ENAMETOOLONG;
}

/* A JSON string of any bytes, cleaned as text_clean() does. */
json_t *protocol_text(const char *text);

/* A member of an object; "" and 0 stand in for one that is missing or of another type. */
static inline const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static inline long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}
