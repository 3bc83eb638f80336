/* -v: the path of one exchange, drawn from the client at the top to the server at the bottom. */
#pragma once

#include "client/ui/terminal.h"
#include "common/report/report.h"

/* Appends the drawing. It fits 80 columns, or a narrower terminal down to 40. */
void drawing_put(struct buf *out, const struct report *report, const struct terminal *terminal);
