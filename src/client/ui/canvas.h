/* Lines of styled text that wrap to a width, in UTF-8 or ASCII. */
#pragma once

#include "client/ui/terminal.h"

enum style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_GOOD,
    STYLE_NOTICE,
    STYLE_BAD,
};

struct canvas {
    struct buf *out;
    const struct terminal *terminal;
    size_t column;
};

/* Our own text, which fits. `ascii` stands in where the terminal lacks UTF-8. */
void canvas_glyph(struct canvas *canvas, enum style style, const char *utf8, const char *ascii);

/* Repeats a glyph that is one column wide until `column`. */
void canvas_fill(struct canvas *canvas, enum style style, const char *utf8, const char *ascii,
                 size_t column);

void canvas_pad(struct canvas *canvas, size_t column);
void canvas_end_line(struct canvas *canvas);

/* Appends anyone's text to `text` in a form that canvas_words() may be given. */
void canvas_quote(const struct canvas *canvas, struct buf *text, struct span raw);

/* Draws as much of `text` as fits before `column`, breaking at a space if there is one, and returns
 * the rest. It draws at least one character. */
struct span canvas_words(struct canvas *canvas, enum style style, struct span text, size_t column);
