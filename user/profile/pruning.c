#include "profile/pruning.h"

#include <fcntl.h>
#include <fts.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "formats/image.h"
#include "formats/perf_record.h"
#include "profile/held_files.h"
#include "profile/views/sample_tree.h"

#define ID_DIRECTORY ".build-id"

DEFINE_CLEANUP(FTS *, fts_close)

struct pruning {
    const char *directory; /* as it was given */
    const char *name;      /* without its parents */
    struct node needed;    /* by their paths within it */
    bool only_lists;
    uint64_t files, bytes; /* that have gone */
    FILE *out;
};

static void add_needed(struct pruning *pruning, const char *path)
{
    node_child(&pruning->needed, path, "", "")->own[SIDE_NOW].samples = 1;
}

/* A recording finds its images by their paths, or else in the directory that has its own name. */
static void note_mapping(struct pruning *pruning, const struct perf_mapping *mapping, bool is_owner)
{
    AUTO_FREE char *ours = xprintf("/%s/", pruning->name);
    AUTO_FREE char *copy = held_file_copy_name(mapping->path, mapping->inode);

    for (const char *at = mapping->path; (at = strstr(at, is_owner ? IMAGES_SUFFIX "/" : ours));
         at++)
        add_needed(pruning, strchr(at + 1, '/') + 1);
    add_needed(pruning, copy);
}

static int note_recording(struct pruning *pruning, int parent, const char *name)
{
    AUTO(perf_data_free) struct perf_data *data = NULL;
    AUTO_FREE char *images = xprintf("%s" IMAGES_SUFFIX, name);
    const struct perf_event_header *record;
    struct perf_mapping mapping;
    struct reason reason;
    struct stat status;
    uint64_t magic;

    if (fstatat(parent, name, &status, 0) < 0 || !S_ISREG(status.st_mode))
        return 0;

    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int r = fd < 0 ? refuse(&reason, last_error(), "%m") : 0;

    if (r == 0 && (read_all_at(fd, &magic, sizeof(magic), 0) < 0 || magic != PERF_DATA_MAGIC))
        return 0;
    r = r ?: perf_data_open(fd, &data, &reason);
    while (r >= 0 && (r = perf_data_next(data, &record, &reason)) > 0)
        if (perf_parse_mapping(record, &mapping))
            note_mapping(pruning, &mapping, text_equal(images, pruning->name));
    return r < 0 ? log_error(r, "cannot tell what %s needs, so nothing is removed: %s", name,
                             reason.text)
                 : 0;
}

static int note_recordings(struct pruning *pruning, const char *parent_path)
{
    AUTO(closedir) DIR *parent = opendir(parent_path);
    int r = parent ? 0 : log_error(last_error(), "cannot list %s: %m", parent_path);

    for (const struct dirent *entry; r == 0 && (entry = readdir(parent));)
        r = note_recording(pruning, dirfd(parent), entry->d_name);
    return r;
}

/* An image, a jitdump or the copy of a native file. Anything else has been put there by someone. */
static bool is_ours(const char *path)
{
    return text_after(path, IMAGE_PREFIX) || text_after(path, "jit-") || text_after(path, "file-");
}

/* The walk enters each directory, so that no link can be slipped into a path under it. */
static int visit(struct pruning *pruning, const FTSENT *entry)
{
    const char *path = entry->fts_level ? entry->fts_path + strlen("./") : "";

    if (entry->fts_info == FTS_DP && is_ours(path) && !pruning->only_lists)
        rmdir(entry->fts_accpath);
    if (entry->fts_info != FTS_F || !is_ours(path) ||
        node_child(&pruning->needed, path, "", "")->own[SIDE_NOW].samples)
        return 0;

    char clean[PATH_MAX];

    text_clean(clean, sizeof(clean), path, strlen(path));
    if (!pruning->only_lists && unlink(entry->fts_accpath) < 0)
        return log_error(last_error(), "cannot remove %s/%s: %m", pruning->directory, clean);
    fprintf(pruning->out, "%s/%s\n", pruning->directory, clean);
    pruning->files++;
    pruning->bytes += entry->fts_statp->st_blocks * DEV_BSIZE;
    return 0;
}

/* An id has a link to a directory with a link to the image. One pass takes away one of those. */
static int visit_id(struct pruning *pruning, const FTSENT *entry)
{
    if (entry->fts_info == FTS_SL && access(entry->fts_accpath, F_OK) < 0 && errno == ENOENT)
        unlink(entry->fts_accpath);
    else if (entry->fts_info == FTS_DP)
        rmdir(entry->fts_accpath);
    return 0;
}

static int walk(struct pruning *pruning, char *root,
                int (*visitor)(struct pruning *pruning, const FTSENT *entry))
{
    AUTO(fts_close) FTS *tree = must_have(fts_open((char *[]){root, NULL}, FTS_PHYSICAL, NULL));
    int r = 0;

    for (const FTSENT *entry; r == 0 && (entry = fts_read(tree));)
        r = visitor(pruning, entry);
    return r;
}

int prune_images(const char *directory, bool only_lists, FILE *out)
{
    AUTO_FREE char *parent = xstrdup(directory), *name = xstrdup(directory);
    struct pruning pruning = {directory, basename(name), .only_lists = only_lists, .out = out};
    AUTO_CLOSE int fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int r = fd < 0 ? log_error(last_error(), "cannot open %s: %m", directory) : 0;

    r = r ?: note_recordings(&pruning, dirname(parent));
    if (r == 0 && fchdir(fd) < 0)
        r = log_error(last_error(), "cannot enter %s: %m", directory);
    r = r ?: walk(&pruning, ".", visit);
    for (int pass = 0; r == 0 && !only_lists && pass < 2; pass++)
        r = walk(&pruning, ID_DIRECTORY, visit_id);
    if (r == 0)
        log_message("%s %lu files, of %.1f MiB", only_lists ? "would remove" : "removed",
                    pruning.files, (double)pruning.bytes / MIB);
    node_free(&pruning.needed);
    return r;
}
