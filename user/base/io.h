/* Whole reads and writes. All return 0 or a negative errno. */
#pragma once

#include <dirent.h>

#include "base/buffer.h"

DEFINE_CLEANUP(DIR *, closedir)

/* The path under which a descriptor can be opened again. It lasts for the caller's block. */
#define FD_PATH(fd) fd_path((char[FD_PATH_SIZE]){}, fd)
#define FD_PATH_SIZE 32
const char *fd_path(char path[FD_PATH_SIZE], int fd);

int write_all(int fd, const void *data, size_t size);
int write_all_at(int fd, const void *data, size_t size, uint64_t offset);
int copy_to_end(int from, int to);
/* -ENODATA if the file ends first. */
int read_all_at(int fd, void *data, size_t size, uint64_t offset);
/* Appends the rest of the file; -EFBIG once the buffer holds more than `limit`. */
int read_to_end(int fd, struct buffer *buffer, size_t limit);
/* Appends a file and a NUL, which the size does not count. */
int read_file_at(int directory, const char *path, struct buffer *buffer, size_t limit);
/* Opens a directory, first making it with `mode` if it is missing. Returns the descriptor. */
int open_directory_at(int parent, const char *path, mode_t mode);
/* Opens a path as a process whose root is `root` would. Returns the descriptor. */
int open_in_root(int root, const char *path, int flags);
/* Lists an open directory from its start, leaving the descriptor alone. NULL on failure. */
DIR *list_directory(int directory);
/* To the most that this process is allowed. */
void raise_descriptor_limit(void);
