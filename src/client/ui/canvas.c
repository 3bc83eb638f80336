#include "client/ui/canvas.h"

#include <wchar.h>

/* Takes a character from `text`, which is not empty, and returns its width in columns. */
static size_t take_character(struct span *text)
{
    size_t len = 1;
    while (len < text->len && (text->data[len] & 0xc0) == 0x80)
        len++;
    wchar_t wide;
    int width = -1;
    if (len > 1 && mbrtowc(&wide, (const char *)text->data, len, &(mbstate_t){0}) == len)
        width = wcwidth(wide);
    *text = span_after(*text, len);
    return width < 0 ? 1 : (size_t)width;
}

static void set_style(struct canvas *canvas, enum style style, bool on)
{
    static const char *const codes[] = {
        [STYLE_STRONG] = "1",  [STYLE_FAINT] = "2",  [STYLE_GOOD] = "1;32",
        [STYLE_NOTICE] = "33", [STYLE_BAD] = "1;31",
    };
    if (canvas->terminal->colour && style != STYLE_PLAIN)
        buf_printf(canvas->out, "\x1b[%sm", on ? codes[style] : "0");
}

static void put(struct canvas *canvas, enum style style, struct span text)
{
    set_style(canvas, style, true);
    buf_put(canvas->out, text);
    set_style(canvas, style, false);
    while (text.len)
        canvas->column += take_character(&text);
}

void canvas_glyph(struct canvas *canvas, enum style style, const char *utf8, const char *ascii)
{
    put(canvas, style, span_text(canvas->terminal->utf8 ? utf8 : ascii));
}

void canvas_fill(struct canvas *canvas, enum style style, const char *utf8, const char *ascii,
                 size_t column)
{
    if (canvas->column >= column)
        return;
    set_style(canvas, style, true);
    put_repeated(canvas->out, canvas->terminal->utf8 ? utf8 : ascii, column - canvas->column);
    set_style(canvas, style, false);
    canvas->column = column;
}

void canvas_pad(struct canvas *canvas, size_t column)
{
    canvas_fill(canvas, STYLE_PLAIN, " ", " ", column);
}

void canvas_end_line(struct canvas *canvas)
{
    buf_put_text(canvas->out, "\n");
    canvas->column = 0;
}

void canvas_quote(const struct canvas *canvas, struct buf *text, struct span raw)
{
    if (canvas->terminal->utf8) {
        put_printable(text, raw);
        return;
    }
    for (size_t i = 0; i < raw.len; i++)
        buf_printf(text, raw.data[i] >= ' ' && raw.data[i] < 0x7f ? "%c" : "\\x%02x", raw.data[i]);
}

struct span canvas_words(struct canvas *canvas, enum style style, struct span text, size_t column)
{
    size_t fits = 0, last_space = 0, reached = canvas->column;
    for (struct span rest = text; rest.len;) {
        if (rest.data[0] == ' ' && fits && text.data[fits - 1] != ' ')
            last_space = fits;
        reached += take_character(&rest);
        if (reached > column && fits)
            break;
        fits = text.len - rest.len;
    }
    size_t len = fits < text.len && last_space ? last_space : fits;
    put(canvas, style, span_first(text, len));
    return span_trim(span_after(text, len));
}
