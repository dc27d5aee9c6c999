/* jitsymd as a program: its command line, locks, signals and exit. `jitsym record` runs it too. */
#pragma once

/* Takes a command line, and returns the exit status. Call it once in a process. */
int daemon_run(int argc, char **argv);
