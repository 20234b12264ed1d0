#include "client/ctl/top/terminal.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "proto/parse.h"

/* The alternate screen, with no cursor and no wrapping. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

#define MOST_COLUMNS 1000

bool terminal_can_redraw(void)
{
    const char *kind = getenv("TERM");
    return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

bool terminal_wants_colour(void)
{
    return terminal_can_redraw() && !*(getenv("NO_COLOR") ?: "");
}

void terminal_size(int *width, int *height)
{
    struct winsize size = {0};
    struct error ignored;
    uint64_t columns;
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    if (parse_number(getenv("COLUMNS") ?: "", 1, MOST_COLUMNS, &columns, &ignored) < 0)
        columns = 80;
    *width = MIN(size.ws_col ?: (int)columns, MOST_COLUMNS);
    *height = size.ws_row ?: 24;
}

static void enter(struct terminal *terminal)
{
    terminal->keys = tcgetattr(STDIN_FILENO, &terminal->modes) == 0 ? STDIN_FILENO : -1;
    if (terminal->keys >= 0) {
        struct termios modes = terminal->modes;
        modes.c_lflag &= ~(ICANON | ECHO);
        modes.c_cc[VMIN] = 1;
        modes.c_cc[VTIME] = 0;
        tcsetattr(terminal->keys, TCSANOW, &modes);
    }
    fputs(ENTER, stdout);
}

/* Unread keys are dropped first, so that whatever is typed at the old screen reaches the shell. */
static void leave(const struct terminal *terminal)
{
    if (terminal->keys >= 0)
        tcsetattr(terminal->keys, TCSAFLUSH, &terminal->modes);
    fputs(LEAVE, stdout);
    fflush(stdout);
}

int terminal_open(struct terminal *terminal, struct error *err)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    sigset_t wanted;
    sigemptyset(&wanted);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&wanted, numbers[i]);
    *terminal = (struct terminal){.signals = signalfd(-1, &wanted, SFD_CLOEXEC)};
    if (terminal->signals < 0)
        return error_from_errno(err, "cannot watch for signals");
    sigprocmask(SIG_BLOCK, &wanted, &terminal->mask);
    enter(terminal);
    return 0;
}

/* Lets a signal that was caught have its usual effect. */
static void deliver(const struct terminal *terminal, int number)
{
    sigset_t blocked;
    raise(number);
    sigprocmask(SIG_SETMASK, &terminal->mask, &blocked);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

static enum event take_signal(struct terminal *terminal)
{
    struct signalfd_siginfo signal;
    if (read(terminal->signals, &signal, sizeof(signal)) < 0 || signal.ssi_signo == SIGWINCH)
        return EVENT_REDRAW;
    if (signal.ssi_signo != SIGTSTP) {
        terminal->ending = (int)signal.ssi_signo;
        return EVENT_QUIT;
    }
    leave(terminal);
    deliver(terminal, SIGTSTP);
    enter(terminal);
    return EVENT_REDRAW;
}

/* An arrow sends an escape, a bracket or an O, and then A or B. Only the last matters. */
static enum event take_key(const struct terminal *terminal)
{
    char key;
    if (read(terminal->keys, &key, 1) <= 0 || key == 'q' || key == 'Q')
        return EVENT_QUIT;
    if (key == 'k' || key == 'A')
        return EVENT_UP;
    return key == 'j' || key == 'B' ? EVENT_DOWN : EVENT_REDRAW;
}

enum event terminal_wait(struct terminal *terminal, int64_t deadline)
{
    struct pollfd sources[] = {{.fd = terminal->signals, .events = POLLIN},
                               {.fd = terminal->keys, .events = POLLIN}};
    int64_t left = deadline - now_ms();
    int ready = poll(sources, COUNT_OF(sources), (int)MAX(left, 0));
    if (ready <= 0)
        return ready == 0 ? EVENT_TIME : EVENT_REDRAW;
    return sources[0].revents ? take_signal(terminal) : take_key(terminal);
}

void terminal_close(struct terminal *terminal)
{
    leave(terminal);
    close_fd(&terminal->signals);
    if (terminal->ending)
        deliver(terminal, terminal->ending);
    sigprocmask(SIG_SETMASK, &terminal->mask, NULL);
}
