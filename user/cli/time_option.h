/* The argument of --time. */
#pragma once

#include "profile/time_window.h"

/* Exits with a message for anything but FROM,TO. */
struct time_window time_option_parse(const char *text);
