/* An output that appears whole or not at all. It is for its owner's eyes only. */
#pragma once

#include "base/memory.h"

/* Starts as {.fd = -1}. */
struct atomic_file {
    int fd;
    char *path;      /* "-" for standard output */
    char *temporary; /* NULL if it has no name, and is to be copied into a pipe or a device */
};

int atomic_file_begin(struct atomic_file *file, const char *path);
int atomic_file_begin_directory(struct atomic_file *file, const char *path);
/* A file replaces what is at the path. A directory adds to one that is there. */
int atomic_file_commit(struct atomic_file *file);
/* The same, for a file without secrets, which gets the permissions of any new file. */
int atomic_file_publish(struct atomic_file *file);
/* Removes what was not committed. A fatal signal does so too. */
void atomic_file_free(struct atomic_file *file);
