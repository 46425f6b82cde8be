#include "base/json_reader.h"

struct cursor {
    const char *text;
    size_t size;
    size_t at;
};

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static void skip_space(struct cursor *cursor)
{
    while (cursor->at < cursor->size && is_space(cursor->text[cursor->at]))
        cursor->at++;
}

static bool skip_mark(struct cursor *cursor, char mark)
{
    skip_space(cursor);

    const bool is_there = cursor->at < cursor->size && cursor->text[cursor->at] == mark;
    cursor->at += is_there;
    return is_there;
}

static json_t *read_value(struct cursor *cursor)
{
    json_error_t outcome;
    json_t *value = json_loadb(cursor->text + cursor->at, cursor->size - cursor->at,
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &outcome);

    cursor->at += value ? (size_t)outcome.position : 0;
    return value;
}

// The cursor is past the opening bracket.
static json_t *read_items(struct cursor *cursor, json_item_fn *take, void *data)
{
    if (skip_mark(cursor, ']'))
        return json_array();
    do {
        json_auto_t *item = read_value(cursor);

        if (!item)
            return NULL;
        take(item, data);
    } while (skip_mark(cursor, ','));
    return skip_mark(cursor, ']') ? json_array() : NULL;
}

json_t *json_read_items(GBytes *text, const char *key, json_item_fn *take, void *data)
{
    struct cursor cursor = {g_bytes_get_data(text, NULL), g_bytes_get_size(text), 0};
    json_auto_t *object = json_object();

    if (!skip_mark(&cursor, '{'))
        return NULL;
    for (bool is_first = true; !skip_mark(&cursor, '}'); is_first = false) {
        json_auto_t *name = is_first || skip_mark(&cursor, ',') ? read_value(&cursor) : NULL;

        if (!json_is_string(name) || !skip_mark(&cursor, ':'))
            return NULL;

        const bool is_long = g_str_equal(json_string_value(name), key) && skip_mark(&cursor, '[');
        json_t *value = is_long ? read_items(&cursor, take, data) : read_value(&cursor);
        if (json_object_set_new(object, json_string_value(name), value) != 0)
            return NULL;
    }
    skip_space(&cursor);
    return cursor.at == cursor.size ? json_incref(object) : NULL;
}
