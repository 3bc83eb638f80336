#include "client/ui/drawing.h"

#include <stdarg.h>
#include <stdio.h>

#include "client/ui/canvas.h"
#include "client/ui/sealed_scope.h"
#include "client/ui/wording.h"
#include "common/base/head.h"
#include "common/tls/layers/diversity.h"

enum {
    WIDTH_MIN = 40,
    WIDTH_MAX = 80,
    BOX_WIDTH_MAX = 72,
    LABEL_COLUMN = 4,
    TEXT_COLUMN = 15,
};

/* What stands left and right of a row. */
enum frame {
    FRAME_NONE,
    FRAME_WIRE,    /* a segment */
    FRAME_HEARSAY, /* a segment that we only have a gateway's word for */
    FRAME_BOX,     /* inside a middlebox */
};

struct drawing {
    struct canvas canvas;
    const struct report *report;
    const struct findings *findings; /* the report's; may be NULL */
    size_t width, box_width;
    enum frame frame;
    enum style border;
    struct buf text; /* of the row being made */
};

PRINTF_LIKE(2) static void say(struct drawing *drawing, const char *format, ...)
{
    char raw[2 * NAME_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);
    canvas_quote(&drawing->canvas, &drawing->text, span_text(raw));
}

static void start_line(struct drawing *drawing)
{
    struct canvas *canvas = &drawing->canvas;
    if (drawing->frame == FRAME_BOX)
        canvas_glyph(canvas, drawing->border, "│", "|");
    else if (drawing->frame == FRAME_WIRE)
        canvas_glyph(canvas, STYLE_PLAIN, "  │", "  |");
    else if (drawing->frame == FRAME_HEARSAY)
        canvas_glyph(canvas, STYLE_NOTICE, "  ┊", "  :");
}

static void end_line(struct drawing *drawing)
{
    if (drawing->frame == FRAME_BOX) {
        canvas_pad(&drawing->canvas, drawing->box_width - 1);
        canvas_glyph(&drawing->canvas, drawing->border, "│", "|");
    }
    canvas_end_line(&drawing->canvas);
}

/* Draws what was said from `indent` on, over as many lines as it takes, and ends the last. */
static void flow(struct drawing *drawing, enum style style, size_t indent)
{
    size_t limit = drawing->frame == FRAME_BOX ? drawing->box_width - 2 : drawing->width;
    struct span rest = buf_span(&drawing->text);
    for (;;) {
        canvas_pad(&drawing->canvas, indent);
        rest = canvas_words(&drawing->canvas, style, rest, limit);
        end_line(drawing);
        if (!rest.len)
            break;
        start_line(drawing);
    }
    drawing->canvas.out->failed |= drawing->text.failed;
    buf_clear(&drawing->text);
}

static void row(struct drawing *drawing, const char *label, enum style style)
{
    start_line(drawing);
    canvas_pad(&drawing->canvas, LABEL_COLUMN);
    canvas_glyph(&drawing->canvas, STYLE_FAINT, label, label);
    flow(drawing, style, TEXT_COLUMN);
}

static void gap(struct drawing *drawing, enum frame frame)
{
    drawing->frame = frame;
    start_line(drawing);
    end_line(drawing);
}

static void say_params(struct drawing *drawing, const struct tls_params *params)
{
    char version[TLS_NAME_SIZE], suite[TLS_NAME_SIZE], group[TLS_NAME_SIZE];
    if (params->version)
        say(drawing, "TLS %s  %s  %s", tls_version_name(params->version, version),
            tls_suite_name(params->suite, suite), tls_group_name(params->group, group));
    else
        say(drawing, "not known");
}

/* Each kind is numbered from the outside, as in error messages. */
static void draw_layers(struct drawing *drawing, bool outer)
{
    const struct path *path = drawing->report->path;
    size_t number = 0;
    for (size_t i = 0; i < path->layers.count; i++) {
        const struct layer_facts *layer = &path->layers.items[i];
        if (layer->outer != outer)
            continue;
        char label[32];
        snprintf(label, sizeof label, "%s %zu", outer ? "outer" : "inner", ++number);
        say_params(drawing, &layer->params);
        row(drawing, label, STYLE_PLAIN);
        say(drawing, outer ? "layer peeled by %s (%s)" : "layer end to end with %s (%s)",
            layer->server ? layer->server->name : path->origin, library_name(layer->library));
        row(drawing, "", STYLE_FAINT);
    }
}

static void draw_segment(struct drawing *drawing, size_t number, const struct tls_params *params,
                         enum frame frame)
{
    char label[32];
    snprintf(label, sizeof label, "segment %zu", number);
    gap(drawing, frame);
    if (number == 1)
        draw_layers(drawing, true);
    say_params(drawing, params);
    row(drawing, label, STYLE_PLAIN);
    if (params->shared) {
        say(drawing, "shared with other clients' channels");
        row(drawing, "", STYLE_FAINT);
    }
    gap(drawing, frame);
}

static bool is_suspect(const struct drawing *drawing, size_t position)
{
    const struct error *error = drawing->report->error;
    return error && (error->suspects >> position & 1);
}

/* Draws the name that was said, cut short if it would pass `limit`, and marks a suspect. */
static void draw_name(struct drawing *drawing, bool suspect, size_t limit)
{
    static const char mark[] = " SUSPECT";
    struct canvas *canvas = &drawing->canvas;
    limit -= strlen("...") + (suspect ? strlen(mark) : 0);
    if (canvas_words(canvas, STYLE_STRONG, buf_span(&drawing->text), limit).len)
        canvas_glyph(canvas, STYLE_STRONG, "...", "...");
    if (suspect)
        canvas_glyph(canvas, STYLE_BAD, mark, mark);
    canvas->out->failed |= drawing->text.failed;
    buf_clear(&drawing->text);
}

static void draw_trust(struct drawing *drawing, const struct party *party)
{
    bool endorsed = party->trust == TRUST_ENDORSED;
    bool verified = endorsed || party->trust == TRUST_ANCHOR;
    say(drawing, "%s%s",
        endorsed   ? WORDS_ENDORSED
        : verified ? "certificate chains to your anchors"
                   : WORDS_UNVERIFIED,
        party->required ? ", required" : "");
    row(drawing, "trust", verified ? STYLE_PLAIN : STYLE_BAD);
}

static void draw_end(struct drawing *drawing, const char *name, const char *role, bool suspect)
{
    drawing->frame = FRAME_NONE;
    canvas_glyph(&drawing->canvas, suspect ? STYLE_BAD : STYLE_PLAIN, "  ● ", "  o ");
    say(drawing, "%s", name);
    draw_name(drawing, suspect, drawing->width - strlen(role));
    canvas_glyph(&drawing->canvas, STYLE_FAINT, role, role);
    end_line(drawing);
}

static void draw_grant(struct drawing *drawing, const struct grant *grant, bool verified)
{
    if (grant->service[0]) {
        say(drawing, "%s", grant->service);
        row(drawing, "service", STYLE_PLAIN);
    }
    say(drawing, grant->permission_count ? "read" : "only read");
    for (size_t i = 0; i < grant->permission_count; i++)
        say(drawing, ", %s", grant->permissions[i]);
    row(drawing, verified ? "may" : "claims", STYLE_PLAIN);
}

/* A gateway is an end, which opens the seals. A refusal may be of a part that came in the clear. */
static void draw_sealed(struct drawing *drawing, size_t position)
{
    const struct report *report = drawing->report;
    const struct findings *findings = drawing->findings;
    const struct seals *seals = report_seals(report);
    bool bypassed =
        findings && findings->answered && !findings->forwarded && position > findings->source;
    bool refused = report->error && check_is_refusal(report->error->check);
    if (!seals || bypassed || refused || report->path->parties[position].role != ROLE_MIDDLEBOX)
        return;
    /* The commands for tunnels draw a connection as it opens. */
    bool for_tunnels = !report->status && !report->error;
    struct sealed_scope scope = {
        .tunnel = for_tunnels || report->path->tunnel || span_is(report->method, "CONNECT"),
        .server_answered = for_tunnels || (findings && findings->has_source && !findings->answered),
    };
    size_t count = 0;
    for (size_t i = 0; i < seals->count; i++)
        if (sealed_scope_has(scope, span_text(seals->parts[i].text)))
            say(drawing, "%s %s", count++ ? "," : WORDS_SEALED, seals->parts[i].text);
    if (count)
        row(drawing, "sealed", STYLE_GOOD);
}

static void say_change(struct drawing *drawing, const struct change *change)
{
    say(drawing, "%s %-7s %s %s%s%s%s%s", change_sign(change->action), change_verb(change->action),
        direction_name(change->direction), change_part_name(change->part), change->field ? " " : "",
        change->field ? change->field : "",
        drawing->report->path->tunnel ? " " WORDS_ON_TUNNEL : "",
        change->hearsay ? " " WORDS_HEARSAY : "");
}

/* What is to be said of a party that has no deed to show. It claims no more than was checked. */
static void draw_no_deeds(struct drawing *drawing, size_t position)
{
    const struct findings *findings = drawing->findings;
    const struct report *report = drawing->report;
    if ((findings->answered && position > findings->source) || is_suspect(drawing, position) ||
        (report->error && !findings->has_source))
        return;
    bool gateway = report->path->parties[position].role == ROLE_GATEWAY;

    /* Changes to the request are known for certain from the far end alone. */
    bool cut_short = findings->answered && findings->source + 1 < report->path->count;
    say(drawing, WORDS_UNCHANGED "%s%s",
        report->error ? " in the part that was checked"
        : cut_short   ? " in the response"
                      : "",
        gateway ? " " WORDS_HEARSAY : "");
    row(drawing, "did", gateway ? STYLE_NOTICE : STYLE_GOOD);
}

static void draw_deeds(struct drawing *drawing, size_t position)
{
    const struct findings *findings = drawing->findings;
    const struct path *path = drawing->report->path;
    const char *label = "did";
    if (findings->answered && findings->source == position) {
        say(drawing, "! made this response itself, in the server's place%s%s",
            findings->forwarded ? ", " WORDS_FORWARDED : "",
            path->parties[position].role == ROLE_GATEWAY ? " " WORDS_HEARSAY : "");
        row(drawing, label, STYLE_NOTICE);
        label = "";
    }
    for (size_t i = 0; i < findings->change_count; i++) {
        if (findings->changes[i].by == position) {
            say_change(drawing, &findings->changes[i]);
            row(drawing, label, STYLE_NOTICE);
            label = "";
        }
    }
    if (report_is_undeclared(drawing->report, position)) {
        say(drawing, "? not known: it did not declare %s changes", label[0] ? "its" : "all its");
        row(drawing, label, STYLE_NOTICE);
    } else if (label[0]) {
        draw_no_deeds(drawing, position);
    }
}

static void draw_middlebox(struct drawing *drawing, size_t position, bool last)
{
    struct canvas *canvas = &drawing->canvas;
    const struct party *party = &drawing->report->path->parties[position];
    const char *role = party->role == ROLE_GATEWAY ? " gateway " : " middlebox ";
    size_t role_column = drawing->box_width - strlen(role) - 2;
    bool suspect = is_suspect(drawing, position);
    enum style border = drawing->border = suspect ? STYLE_BAD : STYLE_PLAIN;

    canvas_glyph(canvas, border, "╭─┴ ", "+-+ ");
    say(drawing, "%s", path_party_name(drawing->report->path, position));
    draw_name(drawing, suspect, role_column - 1);
    canvas_pad(canvas, canvas->column + 1);
    canvas_fill(canvas, border, "─", "-", role_column);
    canvas_glyph(canvas, STYLE_FAINT, role, role);
    canvas_glyph(canvas, border, "─╮", "-+");
    canvas_end_line(canvas);

    drawing->frame = FRAME_BOX;
    draw_trust(drawing, party);
    if (party->trust != TRUST_NONE && !party->current) {
        say(drawing, WORDS_OUTDATED);
        row(drawing, "rules", STYLE_NOTICE);
    }
    const struct grant *grant = path_grant(drawing->report->path, position);
    if (grant)
        draw_grant(drawing, grant, party->trust != TRUST_NONE);
    draw_sealed(drawing, position);
    if (drawing->findings)
        draw_deeds(drawing, position);
    if (report_is_witness(drawing->report, position)) {
        if (seals_hide_any(report_seals_against(drawing->report, position), DIRECTION_RESPONSE))
            say(drawing, "all but the sealed fields of the response that arrived");
        else
            say(drawing, "exactly the response that arrived here");
        row(drawing, "saw", STYLE_PLAIN);
    }

    canvas_glyph(canvas, border, last ? "╰──" : "╰─┬", last ? "+--" : "+-+");
    canvas_fill(canvas, border, "─", "-", drawing->box_width - 1);
    canvas_glyph(canvas, border, "╯", "+");
    canvas_end_line(canvas);
}

static void draw_shared(struct drawing *drawing, const struct path *path)
{
    struct diversity diversity = {0};
    diversity_add_layers(&diversity, &path->layers, true);
    for (size_t i = 1; i < path->count; i++)
        diversity_add_segment(&diversity, &path->segments[i - 1], path->parties[i].identity);
    diversity_add_layers(&diversity, &path->layers, false);
    struct buf lines = {0};
    diversity_write(&lines, &diversity, "");
    drawing->canvas.out->failed |= lines.failed;
    const char *label = "shared";
    for (struct span rest = buf_span(&lines); rest.len; label = "") {
        struct span line = span_split(&rest, '\n');
        say(drawing, "%.*s", SPAN_ARGS(line));
        row(drawing, label, STYLE_FAINT);
    }
    buf_clear(&lines);
}

static void draw_path(struct drawing *drawing, const struct path *path)
{
    draw_end(drawing, "client", "", is_suspect(drawing, 0));
    for (size_t i = 1; i < path->count; i++) {
        draw_segment(drawing, i, &path->segments[i - 1], FRAME_WIRE);
        if (path->parties[i].role == ROLE_SERVER) {
            draw_end(drawing, path->origin, "  server", is_suspect(drawing, i));
            draw_trust(drawing, &path->parties[i]);
        } else {
            draw_middlebox(drawing, i, i + 1 == path->count && !path->beyond.present);
        }
    }
    if (path->beyond.present) {
        draw_segment(drawing, path->count, &path->beyond.segment, FRAME_HEARSAY);
        draw_end(drawing, path->origin, "  stock server", false);
        say(drawing, WORDS_BEYOND_GATEWAY);
        row(drawing, "trust", STYLE_NOTICE);
    }
    drawing->frame = FRAME_NONE;
    draw_layers(drawing, false);
    if (path->layers.count)
        draw_shared(drawing, path);
    gap(drawing, FRAME_NONE);
}

static void say_findings(struct drawing *drawing)
{
    const struct findings *findings = drawing->findings;
    const struct path *path = drawing->report->path;
    size_t hearsay = 0;
    for (size_t i = 0; i < findings->change_count; i++)
        hearsay += findings->changes[i].hearsay;
    size_t logged = findings->change_count - hearsay;
    if (findings->answered)
        say(drawing, ", made by %s", path_party_name(path, findings->source));
    else if (!findings->change_count)
        say(drawing, path->beyond.present ? ", unchanged up to the gateway" : ", unchanged");
    if (logged)
        say(drawing, ", %zu permitted change%s%s", logged, logged == 1 ? "" : "s",
            path->tunnel ? " on the tunnel" : "");
    if (hearsay)
        say(drawing, ", %zu change%s by hearsay", hearsay, hearsay == 1 ? "" : "s");
}

static void say_outcome(struct drawing *drawing)
{
    const struct report *report = drawing->report;
    const char *separator = "";
    char size[SIZE_TEXT_SIZE];
    if (report->error) {
        say(drawing, check_is_refusal(report->error->check) ? "by the %s check%s" : "%s error%s",
            check_name(report->error->check),
            report->error->reporter[0] ? " (unauthenticated hint)" : "");
        separator = ", ";
    }
    if (report->status) {
        const char *reason = status_reason(report->status);
        say(drawing, "%s%u%s%s, %s", separator, report->status, reason[0] ? " " : "", reason,
            size_text(report->bytes, size));
    }
    if (report->error)
        return;
    if (!report->status)
        say(drawing, "connected");
    if (report->path->confirmed)
        say(drawing, ", confirmed by a second path");
    if (drawing->findings)
        say_findings(drawing);
    else if (report->path->verdict == VERDICT_PLAIN)
        say(drawing, ", ordinary TLS with no audit");
}

static void draw_verdict(struct drawing *drawing)
{
    const struct report *report = drawing->report;
    struct canvas *canvas = &drawing->canvas;
    enum style style = STYLE_BAD;
    if (report->error)
        canvas_glyph(canvas, style, "  ✗ ", "  x ");
    else if (report->path->verdict == VERDICT_AUDITED)
        canvas_glyph(canvas, style = STYLE_GOOD, "  ✓ ", "  * ");
    else
        canvas_glyph(canvas, style = STYLE_NOTICE, "  ! ", "  ! ");
    canvas_glyph(canvas, style, report_verdict(report), report_verdict(report));
    say_outcome(drawing);
    flow(drawing, STYLE_PLAIN, TEXT_COLUMN);
}

void drawing_put(struct buf *out, const struct report *report, const struct terminal *terminal)
{
    size_t width = terminal->columns;
    width = width < WIDTH_MIN ? WIDTH_MIN : width > WIDTH_MAX ? WIDTH_MAX : width;
    struct drawing drawing = {
        .canvas = {.out = out, .terminal = terminal},
        .report = report,
        .findings = report_findings(report),
        .width = width,
        .box_width = width < BOX_WIDTH_MAX ? width : BOX_WIDTH_MAX,
    };
    canvas_words(&drawing.canvas, STYLE_STRONG, report->method, width);
    canvas_quote(&drawing.canvas, &drawing.text, report->url);
    flow(&drawing, STYLE_STRONG, report->method.len + 1);
    gap(&drawing, FRAME_NONE);
    if (report->path && report->path->count > 1)
        draw_path(&drawing, report->path);
    draw_verdict(&drawing);
}
