#include "fs/tools/logs/json_report.h"

#include "convert/base/system.h"
#include "fs/tools/logs/formats/scan.h"
#include "fs/tools/logs/json_frames.h"

const char *const json_report_clues[] = {"g_type\"", "usedImages",  "callStack",
                                         IPS_KEY,    METRICKIT_KEY, NULL};

void json_report_deinit(struct json_report *report)
{
    buffer_deinit(&report->text);
    *report = (struct json_report){0};
}

/* As text_find, which takes longer to prepare than this takes to pass a line without the letter. */
static const char *find_by_letter(struct text text, const char *word, char letter)
{
    return text.size && memchr(text.data, letter, text.size) ? text_find(text, word) : NULL;
}

bool has_json_frames(struct text text)
{
    return find_by_letter(text, IPS_KEY, 'O') || find_by_letter(text, METRICKIT_KEY, 'T');
}

/* The first object that opens before a key, but for an .ips report's header on the same line. */
static const char *find_outer_object(struct text before_key)
{
    const char *end = before_key.data + before_key.size;
    const char *header_end =
        text_find(before_key, "\"bug_type\"") ? text_find(before_key, "}") : NULL;
    const struct text after = text_trimmed(text_between(header_end ? header_end + 1 : end, end));
    if (after.size && after.data[0] == '{')
        return after.data;
    for (const char *open; (open = text_find(before_key, "{"));
         before_key = text_between(open + 1, end)) {
        const struct text rest = text_trimmed(text_between(open + 1, end));
        if (rest.size == 0 || rest.data[0] == '"')
            return open;
    }
    return NULL;
}

/* A payload may stand anywhere in a log, so in one that is indented only the tree is taken. */
static const char *find_start_by_key(struct text line)
{
    const char *key = find_by_letter(line, "\"callStackTree\"", '"') ?: find_by_letter(line, "\"callStacks\"", '"') ?: find_by_letter(line, "\"usedImages\"", '"');
    const char *open = key ? find_outer_object(text_between(line.data, key)) : NULL;
    if (!key || open || key[1] == 'u')
        return open;
    const struct text rest = text_between(key, line.data + line.size);
    return text_find(rest, "[") && starts_with(key, "\"callStacks") ? text_find(rest, "[")
                                                                    : text_find(rest, "{");
}

void json_report_look_at(struct json_report *report, struct text line, bool is_first_line)
{
    const size_t mark = text_starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    const struct text words = text_trimmed(text_between(line.data + mark, line.data + line.size));
    const char *start = NULL;
    if (words.size == 0)
        return;
    if (report->follows_header && line.size > report->margin && line.data[report->margin] == '{')
        start = line.data + report->margin;
    else
        report->margin = 0;
    if (!start)
        start = is_first_line && (text_is(words, "{") || text_is(words, "["))
                    ? words.data
                    : find_start_by_key(line);
    const char *header =
        start || !find_by_letter(line, "\"bug_type\"", '"') ? NULL : text_find(line, "{\"");
    report->follows_header = header != NULL;
    if (header)
        report->margin = (size_t)(header - line.data) - mark;
    report->is_held = start != NULL;
    report->start = start ? (size_t)(start - line.data) : 0;
    report->held_since = start ? clock_seconds() : 0;
}

bool json_report_take(struct json_report *report, struct text line, bool is_rest)
{
    const size_t first = report->text.size == 0 ? report->start : is_rest ? 0 : report->margin;
    buffer_append(&report->text, line.data, line.size);
    /* No string goes on past its line, so the report is damaged. */
    if (report->is_in_string && !is_rest)
        return true;
    for (size_t i = first; i < line.size; i++) {
        const char byte = line.data[i];
        if (byte == '"' && !report->is_escaped)
            report->is_in_string = !report->is_in_string;
        report->is_escaped = byte == '\\' && !report->is_escaped;
        if (report->is_in_string)
            continue;
        report->depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
        if (report->depth == 1 && (byte == '}' || byte == ']'))
            report->whole_members = report->text.size - line.size + i + 1;
        if (report->depth == 0)
            return true;
    }
    return false;
}

/* Registers hold numbers of 2^63 and more, which jansson takes only as reals. */
static json_t *parse(const struct json_report *report, size_t size, const char *ending,
                     struct error *error)
{
    CLEANUP(buffer_deinit) struct buffer json = {0};
    struct text rest = {(const char *)report->text.data, size};
    for (size_t skipped = report->start; rest.size > 0; skipped = report->margin) {
        const struct text line = take_line(&rest);
        if (line.size > skipped)
            buffer_append(&json, line.data + skipped, line.size - skipped);
    }
    buffer_append(&json, ending, strlen(ending));
    for (size_t i = 0; i + 1 < json.size; i++)
        if (memcmp(json.data + i, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) == 0)
            memset(json.data + i, ' ', strlen(NO_BREAK_SPACE));
    json_error_t fault;
    json_t *root =
        json_loadb(buffer_string(&json), json.size,
                   JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault);
    if (!root && json_error_code(&fault) == json_error_premature_end_of_input)
        error_set(error, ERROR_DAMAGED, "a JSON report is cut short; give the whole file");
    else if (!root)
        error_set(error, ERROR_DAMAGED,
                  "a JSON report does not parse, at its line %d: %s; give the file as the device "
                  "wrote it",
                  fault.line, fault.text);
    return root;
}

/* The next key of a frame, and the number that follows it, which a real would not hold exactly. */
static const char *find_key(struct text *text, const char *key, uint64_t *number)
{
    char quoted[64];
    char digits[32];
    format_array(quoted, "\"%s\"", key);
    const char *found = text_find(*text, quoted);
    if (!found)
        return NULL;
    *text = text_between(found + strlen(quoted), text->data + text->size);
    format_array(digits, "%.*s", (int)MIN(text->size, sizeof digits), text->data);
    *number = strtoull(digits + strspn(digits, " \t\r\n:"), NULL, 10);
    return found;
}

/* The strings of "asiBacktraces", which hold an exception's stack as text. Empty if it is not here.
 */
static struct text find_text_stacks(struct text text)
{
    const char *end = text.data + text.size;
    const char *key = text_find(text, "\"asiBacktraces\"");
    const char *open = key ? text_find(text_between(key, end), "[") : NULL;
    bool is_in_string = false;
    for (const char *at = open; at && at < end; at += *at == '\\' && at + 1 < end ? 2 : 1) {
        is_in_string ^= *at == '"';
        if (*at == ']' && !is_in_string)
            return text_between(open, at);
    }
    return (struct text){end, 0};
}

static void queue_text(struct log_reader *reader, struct text text)
{
    struct text stacks = find_text_stacks(text);
    const struct text after = text_between(stacks.data + stacks.size, text.data + text.size);
    buffer_append(&reader->queue.text, text.data, (size_t)(stacks.data - text.data));
    reader->awaits_images = true;
    reader->memory.apple.is_thrown = true;
    while (stacks.size > 0)
        read_line(reader, take_line(&stacks));
    buffer_append(&reader->queue.text, after.data, after.size);
}

bool json_report_queue(const struct json_report *report, struct log_reader *reader,
                       struct error *error)
{
    error->kind = ERROR_NONE;
    json_auto_t *root = parse(report, report->text.size, "", error);
    /* An .ips report that is cut after its images has all that its frames need. */
    if (!root && report->depth > 0 &&
        text_find((struct text){(const char *)report->text.data, report->whole_members},
                  "\"usedImages\""))
        root = parse(report, report->whole_members, "}", &(struct error){0});
    CLEANUP(json_frames_deinit) struct json_frames frames = {0};
    if (!root || !json_frames_collect(&frames, root, error))
        return false;
    const struct text whole = buffer_text(&report->text);
    uint64_t number = 0;
    size_t count = 0;
    for (struct text rest = whole; find_key(&rest, frames.key, &number);)
        count++;
    if (count != frames.list.count || count == 0)
        return fail(error, ERROR_DAMAGED,
                    "a JSON report has frames that are not where Apple puts them; give the file as "
                    "the device wrote it");
    struct text rest = whole;
    const char *queued_to = whole.data;
    VECTOR_EACH (found, &frames.list) {
        const char *key = find_key(&rest, frames.key, &number);
        queue_text(reader, text_between(queued_to, key));
        queued_to = key;
        queue_push(
            &reader->queue,
            &(struct queued_frame){.frame = json_frame_read(&frames, found, number),
                                   .offset = reader->queue.text.size,
                                   .is_done = json_object_get(found->object, ADDED_KEY) != NULL});
    }
    queue_text(reader, text_between(queued_to, whole.data + whole.size));
    json_frames_add_images(root, &reader->memory);
    reader_flush(reader, false);
    return true;
}
