#include "profile/views/pprof_view.h"

#include "base/text.h"

#define ID_SIZE sizeof("4294967295")

static void take_frames(struct pprof_view *view, const struct sample *sample)
{
    view->frames.count = view->files.size = 0;
    VECTOR_FOREACH (frame, &sample->frames) {
        const char *file = frame->file ?: "";

        view->files.size += 1 + text_clean(buffer_reserve(&view->files, SYMBOL_TEXT_MAX),
                                           SYMBOL_TEXT_MAX, file, strlen(file));
    }

    struct cursor files = buffer_cursor(&view->files);

    VECTOR_FOREACH (frame, &sample->frames)
        VECTOR_PUSH(&view->frames, (struct pprof_frame){frame_title(frame), cursor_text(&files),
                                                        frame->line, frame->kind == FRAME_INLINED});
    if (sample->cut)
        VECTOR_PUSH(&view->frames, (struct pprof_frame){CUT_NAME, ""});
}

static int add(struct sample_view *base, const struct sample *sample)
{
    struct pprof_view *view = CONTAINER_OF(base, struct pprof_view, view);
    const struct frame *leaf = sample->frames.items;
    char pid[ID_SIZE], tid[ID_SIZE];
    const struct pprof_label labels[] = {
        {"process", sample->process->name},
        {"pid", pid},
        {"thread", sample->thread->name},
        {"tid", tid},
        {"container", sample->process->container},
        {"runtime", leaf->runtime},
        {"tier", leaf->tier},
    };

    snprintf(pid, sizeof(pid), "%u", sample->pid);
    snprintf(tid, sizeof(tid), "%u", sample->tid);
    take_frames(view, sample);
    pprof_add(&view->profile, &(struct pprof_sample){view->frames.items, view->frames.count, labels,
                                                     ARRAY_SIZE(labels), sample->weight});
    return 0;
}

struct pprof_view pprof_view_new(void)
{
    return (struct pprof_view){{add, .needs_names = true}};
}

void pprof_view_free(struct pprof_view *view)
{
    pprof_free(&view->profile);
    free(view->frames.items);
    buffer_free(&view->files);
}

int pprof_view_write(struct pprof_view *view, const struct summary *summary, int fd)
{
    struct pprof_header header = {summary->event, "count", summary->date,
                                  summary->last_stamp - summary->first_stamp};

    if (summary->weighs_time) {
        header.type = summary->measure == MEASURE_WAITING ? "off_cpu" : "cpu";
        header.unit = "nanoseconds";
    }
    return pprof_write(&view->profile, &header, fd);
}
