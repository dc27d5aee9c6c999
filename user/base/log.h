/* Messages on standard error, one line each, safe to call from any thread with any text. */
#pragma once

#include <errno.h>
#include <syslog.h>

#include "base/memory.h"

#define EXIT_USAGE 2
#define REASON_SIZE 256

extern bool log_verbose;

/* The priority shows only in the system's journal. */
PRINTF(2) void log_at(int priority, const char *format, ...);

#define log_message(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_debug(...) (log_verbose ? log_at(LOG_DEBUG, __VA_ARGS__) : (void)0)

/* Logs, then yields the negative errno `error`, which "%m" in the format describes. */
#define log_error(error, ...)         \
    ({                                \
        int error_ = (error);         \
        errno = -error_;              \
        log_at(LOG_ERR, __VA_ARGS__); \
        error_;                       \
    })

#define exit_usage(...) (log_message(__VA_ARGS__), exit(EXIT_USAGE))
/* For the '?' or ':' that getopt_long() has just returned. */
__attribute__((noreturn)) void exit_bad_option(int found, char **argv, const char *command);

/* Why library code refused something, for its caller to show. */
struct reason {
    char text[REASON_SIZE];
};

PRINTF(2) void reason_set(struct reason *reason, const char *format, ...);

/* Like log_error(), into a reason. */
#define refuse(reason, error, ...)       \
    ({                                   \
        int error_ = (error);            \
        errno = -error_;                 \
        reason_set(reason, __VA_ARGS__); \
        error_;                          \
    })

/* Whether the same call may well succeed later, so that its failure is no answer. */
static inline bool error_is_passing(int error)
{
    return error == -EMFILE || error == -ENFILE || error == -ENOMEM || error == -EIO ||
           error == -ENOBUFS || error == -EINTR;
}

/* The failure of the last library call, as a negative errno. */
static inline int last_error(void)
{
    int error = -errno;

    return error < 0 ? error : -EIO;
}
