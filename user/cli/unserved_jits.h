/* JITs that jitsymd has no runtime for, as far as a file's name tells, and what helps with each. */
#pragma once

/* A sentence for the user, or NULL if the file is none of them. */
const char *unserved_jit_advice(const char *path);
