#include "profile/inject.h"

#include <fcntl.h>

#include "base/atomic_file.h"
#include "base/clock.h"
#include "base/text.h"
#include "formats/jitdump.h"
#include "profile/sources/survey.h"
#include "profile/views/naming_tally.h"
#include "profile/views/perf_data_view.h"
#include "runtimes/sources.h"

struct injection {
    const struct inject_options *options;
    struct perf_data *data;
    struct name_sources sources;
    struct progress progress;
    struct naming_tally tally;
    struct reason reason; /* what is wrong with the input, or "" */
};

static int write_dumps(const struct journal_reader *journal, int directory)
{
    int r = 0;

    for (const struct process_history *history = journal->histories; history && r == 0;
         history = history->hh.next) {
        if (!history->wanted)
            continue;

        AUTO_FREE char *name = xprintf(JITDUMP_NAME, history->id.pid);
        AUTO_CLOSE int fd = openat(directory, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

        r = fd < 0 ? last_error()
                   : jitdump_write(fd, history, journal->state_directory, sources_decode);
    }
    return r;
}

/* perf opens an image by this path, from whatever directory it is run in. */
static char *images_path(const struct atomic_file *file)
{
    const char *name = file->temporary ? file->path : "jitsym";
    AUTO_FREE char *here = name[0] == '/' ? NULL : must_have(get_current_dir_name());

    return xprintf("%s%s%s" IMAGES_SUFFIX, here ?: "", here ? "/" : "", name);
}

/* As perf record does. perf knows one id for a path, which containers may use for several files. */
static void add_build_ids(const struct held_files *held, struct perf_output *output)
{
    struct elf_build_id id;

    perf_output_add_build_id(output, NULL, &id, elf_build_id_of_kernel(&id));
    VECTOR_FOREACH (file, &held->list)
        if (file->sampled && held_file_owns_path(held, file))
            perf_output_add_build_id(output, file->path, &id, elf_build_id_read(file->fd, &id));
}

static int write_recording(struct injection *injection, int fd, struct image_set *images)
{
    CLEANUP(sample_stream_free) struct sample_stream stream;
    CLEANUP(perf_data_view_free) struct perf_data_view view;
    struct perf_output output;

    sample_stream_init(&stream, &injection->sources);
    injection->tally.spaces = &stream.spaces;
    sample_stream_add_view(&stream, &injection->tally.view);
    perf_output_begin(&output, injection->data, fd);
    perf_data_view_init(&view, &stream, images, &output, injection->options->jitdump);

    int r = recording_play(injection->data, &stream, &view.listener, &injection->progress,
                           &injection->reason);

    images->stamp_offset = stream.stamp_offset;
    if (injection->options->held)
        add_build_ids(injection->options->held, &output);

    int finished = perf_output_finish(&output);

    return r ?: finished;
}

static int write_all_files(struct injection *injection)
{
    const struct inject_options *options = injection->options;
    CLEANUP(atomic_file_free) struct atomic_file file = {.fd = -1}, directory = {.fd = -1};
    int r = atomic_file_begin(&file, options->output);
    AUTO_FREE char *path = images_path(&file);
    CLEANUP(image_set_free) struct image_set images = {path};

    r = r ?: atomic_file_begin_directory(&directory, path);
    if (r == 0 && options->jitdump)
        r = write_dumps(injection->sources.journal, directory.fd);
    r = r ?: write_recording(injection, file.fd, &images);
    r = r
            ?: image_set_write(&images, directory.fd, injection->sources.journal->state_directory,
                               options->split);

    int copies = r == 0 && options->held ? held_files_copy(options->held, directory.fd) : 0;

    r = r ?: MIN(copies, 0);
    if (r == 0 && (images.images || copies || options->jitdump) &&
        (r = atomic_file_commit(&directory)) < 0)
        return log_error(r, "cannot add to %s: %m; remove it, or give another -o", path);
    if (r == 0 && !injection->data->is_pipe && text_equal(options->output, "-") &&
        lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0)
        log_message("like %s, the output is in perf's file form, which perf does not read from a "
                    "pipe",
                    options->input_name);
    r = r ?: atomic_file_commit(&file);
    if (r < 0 && injection->reason.text[0])
        return log_error(r, "%s: %s", options->input_name, injection->reason.text);
    if (r < 0)
        return log_error(r, "cannot write %s: %m", options->output);
    image_set_register(&images);
    naming_tally_log(&injection->tally);
    return 0;
}

int inject(const struct inject_options *options)
{
    CLEANUP(journal_reader_free) struct journal_reader journal = {.directory = -1};
    AUTO(perf_data_free) struct perf_data *data = NULL;
    CLEANUP(survey_free) struct survey survey = {};
    struct progress progress = progress_begin("injecting");
    struct reason reason;
    int r = perf_data_open(options->input, &data, &reason);

    r = r ?: survey_take(&survey, data, false, &progress, &reason);
    r = r ?: survey_check(&survey, data, &reason);
    if (r == 0 && options->jitdump && survey.clock != STAMP_MONOTONIC)
        r = refuse(&reason, -ENOTSUP, "perf inject --jit needs a recording made with -k mono");
    if (r < 0)
        return log_error(r, "%s: %s", options->input_name, reason.text);
    r = survey_read_journal(&survey, data, options->input_name, options->find_journal, &journal);
    if (r < 0)
        return r;

    struct injection injection = {
        options,
        data,
        {&journal, survey.clock, .recorded = clock_from_timespec(data->modified),
         .held = options->held, .provenance = survey.provenance, .first_stamp = survey.times.since},
        progress,
        naming_tally_new()};

    r = write_all_files(&injection);
    if (options->ret_total)
        *options->ret_total = injection.tally.total;
    naming_tally_free(&injection.tally);
    return r;
}
