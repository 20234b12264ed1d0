/* The terminal that top takes over, and gives back as it was, whether it ends or is suspended. */
#pragma once

#include <signal.h>
#include <termios.h>

#include "proto/error.h"

enum event {
    EVENT_TIME, /* the deadline has come */
    EVENT_REDRAW,
    EVENT_UP,
    EVENT_DOWN,
    EVENT_QUIT,
};

struct terminal {
    struct termios modes; /* as they were */
    sigset_t mask;        /* likewise */
    int keys;             /* a descriptor, or -1 if standard input is no terminal */
    int signals;
    int ending; /* the signal that asked for the end, or 0 */
};

/* Whether standard output is a terminal that knows escapes, and whether it is to have colours. */
bool terminal_can_redraw(void);
bool terminal_wants_colour(void);

/* That of standard output, else $COLUMNS or 80, by 24. */
void terminal_size(int *width, int *height);

int terminal_open(struct terminal *terminal, struct error *err);
enum event terminal_wait(struct terminal *terminal, int64_t deadline);
/* If a signal asked for the end, the process then dies of it, as its parent expects. */
void terminal_close(struct terminal *terminal);
