#include "discovery/store/xml.h"

#include "convert/base/text.h"

#include <expat.h>

struct finder {
    const char *name;
    bool is_inside, is_done;
    struct buffer text;
};

static void on_start(void *context, const char *name, const char **attributes)
{
    struct finder *finder = context;
    (void)attributes;
    finder->is_inside = !finder->is_done && strcmp(name, finder->name) == 0;
}

static void on_end(void *context, const char *name)
{
    struct finder *finder = context;
    (void)name;
    finder->is_done |= finder->is_inside;
    finder->is_inside = false;
}

static void on_text(void *context, const char *text, int size)
{
    struct finder *finder = context;
    if (finder->is_inside)
        buffer_append(&finder->text, text, (size_t)size);
}

/* A document may have been cut short, so a fault after the element does not count. */
void xml_find(const char *document, const char *name, char *out, size_t size)
{
    struct finder finder = {.name = name};
    XML_Parser parser = strstr(document, "<!ENTITY") ? NULL : XML_ParserCreate("UTF-8");
    if (parser) {
        XML_SetUserData(parser, &finder);
        XML_SetElementHandler(parser, on_start, on_end);
        XML_SetCharacterDataHandler(parser, on_text);
        XML_Parse(parser, document, (int)strlen(document), XML_TRUE);
        XML_ParserFree(parser);
    }
    if (!finder.is_done || !format_into(out, size, "%s", buffer_string(&finder.text)))
        out[0] = 0;
    buffer_deinit(&finder.text);
}
