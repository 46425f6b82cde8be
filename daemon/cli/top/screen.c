#include "cli/top/screen.h"

#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define ENTER       "\x1b[?1049h\x1b[?25l" // the alternate screen, without a cursor
#define LEAVE       "\x1b[?25h\x1b[?1049l"
#define HOME        "\x1b[H"
#define CLEAR_LINE  "\x1b[K"
#define CLEAR_BELOW "\x1b[J"
#define REVERSE     "\x1b[7m"
#define PLAIN       "\x1b[m"

struct screen {
    struct winsize size;
    bool has_keys;
    struct termios before;
};

static bool emit(const char *text)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(text, strlen(text));

    return file_write_all(STDOUT_FILENO, bytes);
}

struct screen *screen_open(void)
{
    if (!isatty(STDOUT_FILENO) || g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return NULL;

    struct screen *screen = g_new0(struct screen, 1);
    screen->has_keys = tcgetattr(STDIN_FILENO, &screen->before) == 0;
    if (screen->has_keys) {
        struct termios keys = screen->before;

        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        // These would leave without giving the terminal back.
        keys.c_cc[VSUSP] = keys.c_cc[VQUIT] = _POSIX_VDISABLE;
        keys.c_cc[VMIN] = keys.c_cc[VTIME] = 0;
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    screen_was_resized(screen);
    emit(ENTER);
    return screen;
}

void screen_close(struct screen *screen)
{
    if (!screen)
        return;
    emit(LEAVE);
    if (screen->has_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &screen->before);
    g_free(screen);
}

bool screen_was_resized(struct screen *screen)
{
    const struct winsize before = screen->size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen->size) != 0 || !screen->size.ws_row ||
        !screen->size.ws_col)
        screen->size = (struct winsize){.ws_row = 24, .ws_col = 80};
    return screen->size.ws_row != before.ws_row || screen->size.ws_col != before.ws_col;
}

guint screen_rows(const struct screen *screen)
{
    return screen->size.ws_row;
}

guint screen_columns(const struct screen *screen)
{
    return screen->size.ws_col;
}

// The last column stays empty, since terminals differ on when a full line wraps.
bool screen_show(const struct screen *screen, const char *lines, guint highlighted)
{
    g_auto(GStrv) all = g_strsplit(lines, "\n", -1);
    g_autoptr(GString) text = g_string_new(HOME);
    const size_t width = screen->size.ws_col - 1U;

    for (guint row = 0; row < screen->size.ws_row && all[row]; row++) {
        text_cut_to_width(all[row], width);
        g_string_append(text, row ? "\r\n" : "");
        if (row == highlighted)
            g_string_append_printf(text, REVERSE "%s%*s" PLAIN, all[row],
                                   (int)(width - text_width(all[row])), "");
        else
            g_string_append(text, all[row]);
        g_string_append(text, CLEAR_LINE);
    }
    return emit(g_string_append(text, CLEAR_BELOW)->str);
}

char screen_read_key(const struct screen *screen)
{
    char key = 0;

    if (!screen->has_keys ||
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) <= 0 ||
        read(STDIN_FILENO, &key, 1) != 1)
        return 0;
    return key;
}
