/*
 * The names that the C# compiler makes up for lambdas, local functions and state machines. Each has
 * the form <SOURCE>K__SUFFIX, where SOURCE is the method that it was written in, and K is its kind.
 * Names here are untrusted, and are without their namespace, generic arguments and arity.
 */
#pragma once

#include "base/buffer.h"

/* What a name is found in. Any part may be empty. */
struct name_context {
    struct cursor class;       /* after which a constructor is called */
    struct cursor closure;     /* which has the number of a lambda's method */
    const char *state_machine; /* its kind, if that is known */
    struct cursor result;      /* the method's type, after which a conversion is called */
    bool is_method;            /* or else the name is a class's */
};

/* A class that holds lambdas, and the variables that they capture. */
bool generated_name_is_closure(struct cursor class);
/* A lambda or a local function. */
bool generated_name_is_function(struct cursor method);
/* The method of a state machine that holds the code of an async method or an iterator. */
bool generated_name_is_body(struct cursor class, struct cursor method);
/* Appends `Load.{lambda#3.0}` for `<Load>b__3_0`, and so on. It takes any other name too. */
void generated_name_spell(struct buffer *out, struct cursor name,
                          const struct name_context *context);
