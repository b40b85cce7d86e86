#include "fs/tools/logs/ips.h"

#include "convert/report/json.h"
#include "fs/tools/logs/scan.h"

#define OFFSET_KEY "imageOffset"
#define QUOTED_KEY "\"" OFFSET_KEY "\""

struct ips_frame {
    const json_t *object;
    bool is_counter;
};

typedef VECTOR(struct ips_frame) ips_frame_list;

static const char *find(struct text text, const char *word)
{
    return memmem(text.data, text.size, word, strlen(word));
}

bool is_ips_header(struct text line, size_t *margin)
{
    const char *open = find(line, "{\"");
    if (!open || !find(line, "\"bug_type\""))
        return false;
    *margin = (size_t)(open - line.data);
    if (line.data + strlen(BYTE_ORDER_MARK) == open && find(line, BYTE_ORDER_MARK) == line.data)
        *margin = 0;
    return true;
}

bool begins_ips_body(struct text line, size_t margin)
{
    return line.size > margin && line.data[margin] == '{';
}

bool ends_ips_body(struct text line, size_t margin)
{
    return (line.size > margin && line.data[margin] == '}') ||
           (begins_ips_body(line, margin) && find(line, "\"usedImages\""));
}

static json_t *parse_body(struct text body, size_t margin)
{
    CLEANUP(buffer_deinit) struct buffer json = {0};
    while (body.size > 0) {
        const struct text line = take_line(&body);
        if (line.size > margin)
            buffer_append(&json, line.data + margin, line.size - margin);
    }
    return json_loadb(buffer_string(&json), json.size, JSON_DISABLE_EOF_CHECK, NULL);
}

/* In the order of the text. Only a thread's first frame is no return address. */
/* NOLINTNEXTLINE(misc-no-recursion): jansson limits the depth. */
static bool collect(json_t *json, bool is_thread, ips_frame_list *frames)
{
    const char *key = NULL;
    size_t index = 0;
    json_t *item = NULL;
    json_object_foreach (json, key, item)
        if (!collect(item, strcmp(key, "frames") == 0, frames))
            return false;
    json_array_foreach (json, index, item) {
        const struct ips_frame frame = {item, is_thread};
        if (json_object_get(item, OFFSET_KEY) ? !vector_push(frames, frame)
                                              : !collect(item, false, frames))
            return false;
        /* A symbolicated report lists the inlined calls at an address before its function. */
        is_thread &= json_is_true(json_object_get(item, "inline"));
    }
    return true;
}

static size_t count_keys(struct text body)
{
    const char *end = body.data + body.size;
    size_t count = 0;
    for (const char *at = body.data; (at = find(text_between(at, end), QUOTED_KEY)); at++)
        count++;
    return count;
}

static void write_frame(struct log_writer *writer, const json_t *images,
                        const struct ips_frame *given)
{
    const json_t *index = json_object_get(given->object, "imageIndex");
    const json_t *offset = json_object_get(given->object, OFFSET_KEY);
    const json_t *image = json_array_get(images, (size_t)json_integer_value(index));
    const char *name = json_text_at(image, "name");
    struct log_frame frame = {.format = "ips",
                              .module = text_of(name),
                              .basis = BASIS_LOAD_ADDRESS,
                              .number = (uint64_t)json_integer_value(offset),
                              .is_return_address = !given->is_counter};
    if (json_is_integer(index) && json_is_integer(offset) && name[0] &&
        build_id_parse(&frame.id, text_of(json_text_at(image, "uuid"))))
        write_frame_member(writer, &frame, json_object_get(given->object, ADDED_KEY) != NULL);
}

bool write_ips_body(struct log_writer *writer, struct text body, size_t margin)
{
    json_auto_t *json = parse_body(body, margin);
    const json_t *images = json_object_get(json, "usedImages");
    ips_frame_list frames = {0};
    const bool is_sound =
        images && collect(json, false, &frames) && frames.count == count_keys(body);
    const char *end = body.data + body.size;
    const char *written = body.data;
    for (size_t i = 0; is_sound && i < frames.count; i++) {
        const char *key = find(text_between(written + 1, end), QUOTED_KEY);
        write_unchanged(writer, text_between(written, key));
        write_frame(writer, images, &frames.items[i]);
        written = key;
    }
    if (is_sound)
        write_unchanged(writer, text_between(written, end));
    vector_deinit(&frames);
    return is_sound;
}
