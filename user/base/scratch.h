/* Temporary files and directories, in TMPDIR or else /var/tmp. */
#pragma once

/* A file that has no name. Returns the descriptor. */
int open_scratch_file(void);
int make_scratch_directory(char **ret_path);
int remove_tree(const char *path);
