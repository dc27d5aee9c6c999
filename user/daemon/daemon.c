#include "daemon/daemon.h"

#include "daemon/processes/restore.h"

/* From the kernel to the symbol tables. */
static int start_capture(struct daemon *daemon)
{
    const struct services *services = &daemon->services;

    daemon->builds.services = services;
    discovery_init(&daemon->discovery, services, &daemon->files);
    process_set_init(&daemon->processes, services->options);
    process_tracker_init(&daemon->tracker, &daemon->processes, &daemon->builds, &daemon->ring);
    demand_start(&daemon->demand, services->options, services->kernel, services->loop,
                 &daemon->tracker.demand_listener);
    /* The ring goes first, since reading it makes work for the others. */
    watermark_add_source(&daemon->watermark, &daemon->ring.source);
    watermark_add_source(&daemon->watermark, &daemon->pool.source);
    watermark_add_source(&daemon->watermark, &daemon->discovery.requests.source);
    watermark_add_source(&daemon->watermark, &daemon->tracker.source);
    return pool_start(&daemon->pool, services->loop)
               ?: file_table_start(&daemon->files, &daemon->builds, &daemon->tracker.probe_listener)
               ?: ring_reader_start(&daemon->ring, services, &daemon->tracker.ring_listener);
}

int daemon_start(struct daemon *daemon, const struct options *options, struct loop *loop,
                 struct kernel *kernel, int state_directory)
{
    const struct services *services = &daemon->services;
    struct process_set *processes = &daemon->processes;
    int r;

    daemon->services = (struct services){options,
                                         kernel,
                                         loop,
                                         &daemon->pool,
                                         &daemon->watermark,
                                         &daemon->discovery.requests,
                                         &daemon->demand};
    daemon->view =
        (struct daemon_view){services,         &daemon->files, &daemon->discovery, processes,
                             &daemon->tracker, &daemon->maps,  &daemon->journal};
    if ((r = start_capture(daemon)) < 0)
        return log_error(r, "cannot set up the event loop: %m");
    if ((r = metrics_start(&daemon->metrics, &daemon->view)) < 0)
        return log_error(r, "cannot listen for --metrics: %m; give another address or port");
    if ((r = map_writer_start(&daemon->maps, services, processes, state_directory)) < 0)
        return log_error(r, "cannot open %s or %s/maps: %m", options->map_directory,
                         options->state_directory);

    bool continues = restore_processes(&daemon->tracker, file_table_restore(&daemon->files));

    r = code_copier_start(&daemon->code, services, processes, state_directory)
            ?: journal_writer_start(&daemon->journal, services, processes, state_directory,
                                    continues);
    if (r < 0)
        return log_error(r, "cannot make a directory in %s: %m", options->state_directory);
    discovery_start(&daemon->discovery);
    if ((r = control_server_start(&daemon->control, &daemon->view)) < 0)
        return log_error(r, "cannot listen in %s: %m", options->run_directory);
    return 0;
}

void daemon_stop(struct daemon *daemon)
{
    journal_writer_stop(&daemon->journal);
    control_server_stop(&daemon->control);
}
